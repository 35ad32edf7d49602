#include "plan/unbounded.h"

#include <algorithm>

#include "ir/traverse.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using ir::Expr;

int64_t named_dimensions(const ir::Buffer& buffer) {
  return std::ranges::count_if(buffer->shape, [](const Expr& e) { return !ir::as_int(e); });
}

/// Whether each of the ranges that `stage` loads for `axis` runs over a part of its own of `load`.
bool has_own_part(const Stage& stage, const graph::Axis& axis, const Expr& load) {
  const ir::Exprs ends = ir::collect({axis.begin, axis.end}, ir::Op::Load);
  if (ends.empty() || load->args.size() < 2 || !ir::contains(load, axis.var) ||
      std::ranges::any_of(load->args, [](const Expr& subscript) { return subscript->has_load; })) {
    return false;
  }
  return std::ranges::all_of(stage.axes, [&](const graph::Axis& outer) {
    return ir::contains(load, outer.var) || std::ranges::none_of(ends, [&](const Expr& end) {
             return ir::contains(end, outer.var);
           });
  });
}

}  // namespace

graph::BufferSet too_large_to_store(const graph::Graph& graph) {
  int64_t most_named = 1;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const graph::Port& port : *ports)
      most_named = std::max(most_named, named_dimensions(port.buffer));
  }
  graph::BufferSet found;
  for (size_t i = graph.stages.size(); i-- > 0;) {
    const Stage& stage = graph.stages[i];
    const bool is_large_map =
        stage.kind == graph::StageKind::Map && found.contains(stage.outputs[0]);
    for (const Expr& load : stage.loads()) {
      const auto is_own = [&](const graph::Axis& axis) { return has_own_part(stage, axis, load); };
      const bool is_as_large =
          is_large_map && std::ranges::is_permutation(load->args, graph::vars_of(stage.axes));
      if (is_as_large ||
          (stage.kind == graph::StageKind::Reduce && std::ranges::any_of(stage.inner, is_own)))
        found.insert(load->buffer);
    }
    if (named_dimensions(stage.outputs[0]) > most_named) found.insert(stage.outputs[0]);
  }
  return found;
}

}  // namespace einforge::plan
