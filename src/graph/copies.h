#pragma once

#include "graph/graph.h"

namespace einforge::graph {

/// The tensor that `stage` is a whole, plain copy of; or null.
inline ir::Buffer copied_by(const Stage& stage) {
  if (stage.kind != StageKind::Map || stage.results.size() != 1) return nullptr;
  const ir::Expr& value = stage.results[0];
  const bool is_copy = value.op() == ir::Op::Load && value->args == vars_of(stage.axes) &&
                       value->buffer->shape == stage.outputs[0]->shape;
  return is_copy ? value->buffer : nullptr;
}

}  // namespace einforge::graph
