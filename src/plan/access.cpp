#include "plan/access.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "arith/range.h"
#include "ir/traverse.h"
#include "plan/rewrite.h"
#include "support/machine.h"

namespace einforge::plan {
namespace {

using ir::Expr;
using ir::Op;

/// Seen from inside one vector: a long block's number stands still, and its offset runs.
std::optional<int64_t> local_stride(const Expr& subscript, const Expr& var) {
  constexpr int64_t kVectorBlock = 4;
  const bool is_blocked = (subscript.op() == Op::FloorDiv || subscript.op() == Op::FloorMod) &&
                          subscript[0] == var &&
                          ir::as_int(subscript[1]).value_or(1) % kVectorBlock == 0;
  if (is_blocked) return subscript.op() == Op::FloorMod ? 1 : 0;
  return arith::stride_along(subscript, var);
}

}  // namespace

std::optional<int64_t> stride_of(const graph::Graph& graph, const Expr& load, const Expr& var) {
  double total = 0;
  double dense_stride = 1;
  for (size_t d = load->args.size(); d-- > 0;) {
    const auto step = local_stride(load[d], var);
    // A reshape's subscripts are irregular, yet together they may be a plain run.
    if (!step)
      return arith::stride_along(arith::simplify_address(ir::flat_index(load->buffer, load->args)),
                                 var);
    total += static_cast<double>(*step) * dense_stride;
    // A named size is not known to be short, whatever its sample.
    const Expr& extent = load->buffer->shape[d];
    const int64_t least = ir::as_int(extent) ? 1 : Machine::kMaxShuffledStride + 1;
    dense_stride *= static_cast<double>(std::max(graph.sample(extent), least));
  }
  return static_cast<int64_t>(std::clamp(total, -1e18, 1e18));
}

int64_t widest_stride(const graph::Graph& graph, const ir::Exprs& values, const Expr& var) {
  int64_t widest = 0;
  for (const Expr& load : ir::collect(values, Op::Load)) {
    const auto stride = stride_of(graph, load, var);
    widest = std::max(widest, stride ? std::abs(*stride) : std::numeric_limits<int64_t>::max());
  }
  return widest;
}

ir::Exprs transposed_parts(const graph::Graph& graph, const ir::Exprs& values, const Expr& lane,
                           const Expr& row) {
  ir::Exprs parts;
  visit_unguarded_values(values, [&](const Expr& e) {
    if (widest_stride(graph, {e}, lane) <= Machine::kMaxShuffledStride) return false;
    const int64_t along_row = widest_stride(graph, {e}, row);
    if (along_row == 0 || along_row > Machine::kMaxShuffledStride) return true;
    parts.push_back(e);
    return false;
  });
  return parts;
}

bool reads_panels(const Expr& load, const Expr& var) {
  return !load->args.empty() && load->args.back().op() == Op::FloorMod &&
         load->args.back()[0] == var;
}

int64_t panel_width(const graph::Stage& stage, const Expr& var) {
  int64_t width = 1;
  for (const Expr& load : ir::collect(stage.terms, Op::Load)) {
    if (reads_panels(load, var))
      width = std::max(width, ir::as_int(load->args.back()[1]).value_or(1));
  }
  return width;
}

bool is_interleaved(const graph::Stage& stage, int axis) {
  constexpr int64_t kMostRows = 4;
  if (stage.kind != graph::StageKind::Map || axis + 2 != std::ssize(stage.axes)) return false;
  const int64_t rows = ir::as_int(stage.axes.back().end).value_or(0);
  return rows > 1 && rows <= kMostRows;
}

bool may_reorder_inner(const graph::Stage& stage) {
  return stage.kind == graph::StageKind::Reduce &&
         stage.reducer.kind != graph::ReducerKind::Ordered;
}

bool can_tile_in_registers(const graph::Stage& stage, const Expr& var) {
  ir::Exprs bounds;
  for (const graph::Axis& axis : stage.inner) bounds.insert(bounds.end(), {axis.begin, axis.end});
  const auto uses_var = [&](const Expr& e) { return ir::contains(e, var); };
  if (std::ranges::none_of(bounds, uses_var)) return true;
  // A tile loops over the hull of its ranges, where a bound must not be loaded.
  ir::Exprs unsafe = graph::vars_of(stage.inner);
  unsafe.push_back(var);
  const arith::Box moving{{var, {ir::index(0), ir::index(1)}}};
  return std::ranges::none_of(ir::collect(bounds, Op::Load),
                              [&](const Expr& load) { return ir::contains_any(load, unsafe); }) &&
         std::ranges::all_of(bounds, [&](const Expr& bound) {
           return arith::range_of(bound, moving).is_bounded();
         });
}

bool can_vectorize_inner(const graph::Stage& stage, const graph::Axis& axis) {
  return std::ranges::none_of(stage.inner, [&](const graph::Axis& other) {
    return ir::contains(other.begin, axis.var) || ir::contains(other.end, axis.var);
  });
}

bool has_opaque_values(const graph::Stage& stage) {
  bool found = false;
  ir::visit(stage.exprs(), [&](const Expr& e) {
    found |= e.type().code == ir::TypeCode::Opaque;
    return !found;
  });
  return found;
}

}  // namespace einforge::plan
