#include <algorithm>

#include "graph/analysis.h"
#include "graph/optimize.h"
#include "ir/traverse.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Op;

/// Whether `e` can jump when a float operand moves by one ulp.
bool is_step_function(const Expr& e) {
  if (!e.type().is_float() || e.op() == Op::Call || e.op() == Op::Bitcast) return true;
  if (e.op() != Op::Math) return false;
  using enum ir::MathFn;
  const ir::MathFn fn = e->math_fn();
  return fn == Floor || fn == Ceil || fn == Trunc || fn == Rint || fn == Pow;
}

bool picks_a_term(const Stage& stage) {
  return stage.reducer.kind == ReducerKind::Max || stage.reducer.kind == ReducerKind::Min ||
         stage.reducer.kind == ReducerKind::Tuple;
}

/// The maxima and minima, and the maps of them.
BufferSet extremes_of(const Graph& graph) {
  BufferSet extremes;
  for (const Stage& stage : graph.stages) {
    const auto is_extreme = [&](const Expr& load) { return extremes.contains(load->buffer); };
    if (picks_a_term(stage) ||
        (stage.kind == StageKind::Map && std::ranges::all_of(stage.loads(), is_extreme))) {
      extremes.insert(stage.outputs.begin(), stage.outputs.end());
    }
  }
  return extremes;
}

}  // namespace

void pin_rounding(Graph& graph) {
  const BufferSet extremes = extremes_of(graph);
  BufferSet sensitive;
  for (size_t i = graph.stages.size(); i-- > 0;) {
    Stage& stage = graph.stages[i];
    ir::Exprs roots = picks_a_term(stage) ? stage.terms : ir::Exprs{};
    for (size_t k = 0; k < stage.results.size(); ++k) {
      if (sensitive.contains(stage.outputs[k])) roots.push_back(stage.results[k]);
    }
    ir::visit(stage.exprs(), [&](const Expr& e) {
      // x * c - max(x * c) must be 0 at the maximum, however large that is.
      const bool meets_extreme =
          e.op() == Op::Sub &&
          std::ranges::any_of(ir::collect({e[1]}, Op::Load),
                              [&](const Expr& load) { return extremes.contains(load->buffer); });
      if (is_step_function(e) || meets_extreme) roots.push_back(e);
      return !is_step_function(e) && !meets_extreme;
    });
    for (const Expr& load : ir::collect(roots, Op::Load)) sensitive.insert(load->buffer);

    ir::Rewriter pin(ir::exact);
    ir::Rewriter replace(nullptr, ir::pair_up(roots, pin(roots)));
    stage.map_exprs([&](const Expr& e) { return replace(e); });
  }
}

}  // namespace einforge::graph
