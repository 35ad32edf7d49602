#include "plan/windows.h"

#include <algorithm>

#include "graph/analysis.h"
#include "ir/traverse.h"

namespace einforge::plan {
namespace {

using graph::Axis;
using graph::Stage;
using ir::Expr;
using ir::Op;

bool is_plain_float_sum(const Stage& stage) {
  return stage.kind == graph::StageKind::Reduce && stage.reducer.kind == graph::ReducerKind::Sum &&
         stage.terms[0].type().is_float() && !stage.terms[0].type().is_half() &&
         !stage.terms[0]->has_check && std::ranges::all_of(stage.inner, [&](const Axis& axis) {
           return ir::is_const(axis.begin, 0) && graph::is_rectangular(stage, axis);
         });
}

/// Adds the window of `position` and `tap`, if the data uses them only as one sum.
bool add_window(WindowedSum& found, const Axis& position, const Axis& tap) {
  if (!ir::contains(found.data, position.var) || !ir::contains(found.data, tap.var) ||
      ir::contains(found.filter, position.var)) {
    return false;
  }
  const Expr sum = ir::var(position.var->name);
  for (const Expr& offset : {tap.var, tap.end - 1 - tap.var}) {
    const Expr data = arith::simplify(ir::substitute(found.data, {{position.var, sum - offset}}));
    if (ir::contains(data, tap.var)) continue;
    found.data = data;
    found.windows.push_back({position, tap, offset, sum});
    return true;
  }
  return false;
}

void sort_axes(const graph::Graph& graph, const Stage& stage, int taps, WindowedSum& found) {
  found.channels = stage.inner;
  for (const Axis& axis : stage.axes) {
    const auto tap = std::ranges::find_if(found.channels, [&](const Axis& inner) {
      return ir::is_const(inner.end, taps) && add_window(found, axis, inner);
    });
    if (tap != found.channels.end()) {
      found.channels.erase(tap);
    } else {
      (ir::contains(found.data, axis.var) ? found.batches : found.filters).push_back(axis);
    }
  }
  // Vectors will run along the last of each.
  for (std::vector<Axis>* axes : {&found.channels, &found.filters})
    std::ranges::stable_sort(*axes, {}, [&](const Axis& axis) { return graph.sample(axis.end); });
}

}  // namespace

std::optional<WindowedSum> find_windows(const graph::Graph& graph, const Stage& stage, int taps) {
  if (!is_plain_float_sum(stage)) return std::nullopt;
  const Expr& term = stage.terms[0];
  const Expr zero = ir::constant(term.type(), 0);
  // Padding may guard the whole product, and then counts as part of the data.
  const bool is_guarded = (term.op() == Op::Guard || term.op() == Op::Select) && term[2] == zero;
  const Expr& product = is_guarded ? term[1] : term;
  if (product.op() != Op::Mul) return std::nullopt;
  for (const size_t side : {0, 1}) {
    WindowedSum found{.data = is_guarded ? ir::guard(term[0], product[side], zero) : product[side],
                      .filter = product[1 - side]};
    sort_axes(graph, stage, taps, found);
    if (!found.windows.empty()) return found;
  }
  return std::nullopt;
}

}  // namespace einforge::plan
