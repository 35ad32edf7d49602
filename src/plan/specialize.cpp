#include "plan/specialize.h"

#include <algorithm>
#include <cmath>

#include "graph/analysis.h"
#include "ir/traverse.h"

namespace einforge::plan {
namespace {

using ir::Expr;
using ir::Op;

Expr times_reciprocal(const Expr& x, const Expr& divisor) {
  const ir::Type type = x.type();
  const Expr one = ir::real(type, 1);
  if (divisor.op() == Op::Const) {
    const double size = std::abs(divisor->real);
    return size > 1e-30 && size < 1e30 ? x * ir::real(type, 1 / divisor->real) : x / divisor;
  }
  // The reciprocal of a tiny divisor would overflow, so both sides are scaled up first.
  const double large = std::ldexp(1.0, type.bits == 32 ? 60 : 500);
  const Expr is_tiny = ir::lt(ir::math(ir::MathFn::Abs, {divisor}), ir::real(type, 1 / large));
  const Expr scale = ir::select(is_tiny, ir::real(type, large), one);
  return (x * scale) * (one / (divisor * scale));
}

}  // namespace

ir::ExprMap usual_outcomes(const graph::Graph& graph, const graph::Stage& stage) {
  ir::Exprs comparisons;
  ir::visit(stage.exprs(), [&](const Expr& e) {
    if ((e.op() == Op::Lt || e.op() == Op::Le) && e[0].type().is_index() && !e->has_load) {
      comparisons.push_back(e);
    }
    return true;
  });
  if (comparisons.empty()) return {};
  const std::vector<graph::Axis> axes = stage.all_axes();
  const std::vector<int64_t> extents = graph::sample_extents(graph, stage);
  ir::ExprMap centre;
  for (size_t i = 0; i < axes.size(); ++i) centre[axes[i].var] = ir::index((extents[i] - 1) / 2);
  for (const graph::Size& size : graph.sizes) centre[size.var] = ir::index(size.sample);
  ir::ExprMap outcomes;
  for (const Expr& e : comparisons) {
    const Expr outcome = ir::substitute(e, centre);
    if (outcome.op() == Op::Const) outcomes[e] = outcome;
  }
  return outcomes;
}

Interior interior_of(const ir::ExprMap& usual, const arith::Box& tile, arith::Simplifier& facts) {
  std::vector<std::pair<Expr, Expr>> ordered(usual.begin(), usual.end());
  std::ranges::sort(ordered, {}, [](const auto& entry) { return entry.first->serial; });
  Interior interior;
  for (const auto& [comparison, outcome] : ordered) {
    // The comparison is "slack >= 0".
    const arith::Range slack =
        arith::range_of(comparison[1] - comparison[0] - (comparison.op() == Op::Lt ? 1 : 0), tile);
    const bool is_true = ir::is_const(outcome, 1);
    const Expr& worst = is_true ? slack.first : slack.last;
    if (!worst) continue;
    const Expr settled = facts(is_true ? ir::le(ir::index(0), worst) : ir::lt(worst, ir::index(0)));
    if (ir::is_const(settled, 0)) continue;
    interior.holds = ir::logical_and(interior.holds, settled);
    interior.outcomes.emplace(comparison, outcome);
  }
  return interior;
}

ir::Exprs with_reciprocals(const ir::Exprs& values, const Expr& lane_axis) {
  return ir::Rewriter([&](const Expr& e) {
    const bool is_shared = e.op() == Op::Div && !e->is_exact() && e.type().is_float() &&
                           !e.type().is_half() && !ir::contains(e[1], lane_axis) &&
                           ir::contains(e[0], lane_axis);
    return is_shared ? times_reciprocal(e[0], e[1]) : e;
  })(values);
}

}  // namespace einforge::plan
