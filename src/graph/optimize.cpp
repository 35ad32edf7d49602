#include "graph/optimize.h"

#include <algorithm>

#include "graph/analysis.h"
#include "graph/contraction_order.h"
#include "ir/queries.h"
#include "ir/traverse.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Op;

bool has_standard_reducer(const Stage& stage) {
  using enum ReducerKind;
  const ReducerKind kind = stage.reducer.kind;
  return stage.kind == StageKind::Reduce &&
         (kind == Sum || kind == Product || kind == Max || kind == Min);
}

void simplify_stages(Graph& graph) {
  for (Stage& stage : graph.stages) simplify_stage(graph, stage);
}

/// A running sum cannot be blocked as a total is, so it keeps its digits in float64.
void widen_running_sums(Graph& graph) {
  for (Stage& stage : graph.stages) {
    if (stage.kind != StageKind::Scan || stage.reducer.kind != ReducerKind::Sum ||
        stage.terms[0].type() != ir::kFloat32) {
      continue;
    }
    const Reducer wide = make_reducer(ReducerKind::Sum, ir::kFloat64);
    stage.results = ir::substitute(
        stage.results, {{stage.reducer.state[0], ir::cast(ir::kFloat32, wide.state[0])}});
    stage.terms = {ir::cast(ir::kFloat64, stage.terms[0])};
    stage.reducer = wide;
  }
}

/// Moves `condition` into the bounds of the last inner axis that it mentions, if it can.
bool narrow_by(Stage& stage, const Expr& condition, const std::vector<int64_t>& extents) {
  // Shorter loops are better unrolled.
  constexpr int64_t kWorthNarrowing = 16;
  if ((condition.op() != Op::Lt && condition.op() != Op::Le) || !condition[0].type().is_index() ||
      condition->has_check) {
    return false;
  }
  const Expr slack = condition[1] - condition[0] - (condition.op() == Op::Lt ? 1 : 0);  // >= 0
  for (size_t i = stage.inner.size(); i-- > 0;) {
    Axis& axis = stage.inner[i];
    if (!ir::contains(slack, axis.var)) continue;
    const int64_t stride = arith::stride_along(slack, axis.var).value_or(0);
    if (std::abs(stride) != 1 || extents[stage.axes.size() + i] <= kWorthNarrowing) return false;
    const Expr rest = arith::Affine::of(slack).without(axis.var).expr();
    if (stride > 0) {
      axis.begin = ir::max(axis.begin, rest * -1);
    } else {
      axis.end = ir::min(axis.end, rest + 1);
    }
    return true;
  }
  return false;
}

}  // namespace

void remove_dead_stages(Graph& graph) {
  BufferSet live = overwritten_buffers(graph);
  for (const Port& port : graph.outputs) live.insert(port.buffer);
  std::vector<Stage> kept;
  for (size_t i = graph.stages.size(); i-- > 0;) {
    Stage& stage = graph.stages[i];
    // An update is seen by the caller even if nothing names its result.
    if (stage.kind != StageKind::Update &&
        std::ranges::none_of(stage.outputs, [&](const auto& b) { return live.contains(b); })) {
      continue;
    }
    for (const Expr& load : stage.loads()) live.insert(load->buffer);
    kept.push_back(std::move(stage));
  }
  std::ranges::reverse(kept);
  graph.stages = std::move(kept);
}

void simplify_stage(const Graph& graph, Stage& stage) {
  arith::Simplifier facts;
  for (const Size& size : graph.sizes) facts.bind_size(size.var);
  for (const Axis& axis : stage.axes) facts.bind(axis.var, axis.begin, axis.end);
  stage.results = facts(stage.results);
  for (Axis& axis : stage.inner) {
    axis = {axis.var, facts(axis.begin), facts(axis.end)};
    facts.bind(axis.var, axis.begin, axis.end);
  }
  stage.terms = facts(stage.terms);
  stage.indices = facts(stage.indices);
  if (stage.kind == StageKind::Scan) return;

  // The simplifier has put the one value of such an axis in its place.
  std::erase_if(stage.inner, [](const Axis& axis) {
    return ir::as_int(axis.begin) && ir::is_const(axis.end - axis.begin, 1);
  });
  if (stage.inner.empty() && has_standard_reducer(stage)) {
    stage.results = ir::substitute(stage.results, ir::pair_up(stage.reducer.state, stage.terms));
    stage.kind = StageKind::Map;
    stage.terms.clear();
    stage.reducer = {};
  }
}

void narrow_guards(Graph& graph) {
  // A softmax's sums cannot be narrowed, and its maximum has to keep their range to go online.
  BufferSet in_exponents;
  for (const Stage& stage : graph.stages) {
    for (const Expr& function : ir::collect(stage.results, Op::Math)) {
      if (function->math_fn() != ir::MathFn::Exp) continue;
      for (const Expr& load : ir::collect({function}, Op::Load)) in_exponents.insert(load->buffer);
    }
  }
  for (Stage& stage : graph.stages) {
    if (!has_standard_reducer(stage)) continue;
    if (stage.reducer.kind == ReducerKind::Max && in_exponents.contains(stage.outputs[0])) continue;
    const Expr term = stage.terms[0];
    const Expr& identity = stage.reducer.identity[0];
    if (term.op() != Op::Guard && term.op() != Op::Select) continue;
    if (term[1] != identity && term[2] != identity) continue;
    const bool inverted = term[1] == identity;
    const ir::Exprs conditions =
        ir::conjuncts(inverted ? arith::simplify(ir::logical_not(term[0])) : term[0]);
    const std::vector<int64_t> extents = sample_extents(graph, stage);
    Expr rest = ir::boolean(true);
    for (const Expr& condition : conditions) {
      if (!narrow_by(stage, condition, extents)) rest = ir::logical_and(rest, condition);
    }
    stage.terms[0] = ir::with_args(term, {rest, term[inverted ? 2 : 1], identity});
    simplify_stage(graph, stage);
  }
}

void normalize_updates(Graph& graph) {
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    Stage& stage = graph.stages[i];
    if (stage.kind != StageKind::Update) continue;
    // Two values of an axis that is a subscript by itself never meet in one element.
    for (const Expr& subscript : stage.indices) {
      const auto axis = std::ranges::find(stage.inner, subscript, &Axis::var);
      if (axis == stage.inner.end() || !ir::is_const(axis->begin, 0)) continue;
      if (!is_rectangular(stage, *axis)) continue;
      stage.axes.push_back(*axis);
      stage.inner.erase(axis);
    }
    if (!reads_any(stage, {stage.target})) continue;

    std::vector<Axis> axes;
    for (const Expr& extent : stage.target->shape)
      axes.push_back({ir::var("I"), ir::index(0), extent});
    Stage copy = make_map(graph.fresh_name(stage.target->name + ".old"), axes,
                          ir::load(stage.target, vars_of(axes)));
    ir::Rewriter from_copy([&](const Expr& e) {
      return e->buffer == stage.target ? ir::load(copy.outputs[0], e->args) : e;
    });
    stage.map_exprs([&](const Expr& e) { return from_copy(e); });
    graph.stages.insert(graph.stages.begin() + static_cast<ptrdiff_t>(i++), std::move(copy));
  }
}

void optimize(Graph& graph) {
  remove_dead_stages(graph);
  simplify_stages(graph);
  pin_rounding(graph);
  normalize_updates(graph);
  drop_unit_dimensions(graph);
  inline_maps(graph);
  narrow_guards(graph);
  order_contractions(graph);
  fuse_epilogues(graph);
  remove_output_copies(graph);
  fold_dimensions(graph);
  widen_running_sums(graph);
  remove_dead_stages(graph);
}

}  // namespace einforge::graph
