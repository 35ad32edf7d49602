#pragma once

#include "graph/graph.h"
#include "interpreter/tape.h"

namespace einforge::interpreter {

/// `environment` has the named sizes, what the stage reads, and its outputs. An Update's output
/// starts with the target's contents, and must not be the memory in which the stage reads them.
void run_stage(const graph::Stage& stage, Environment environment);

/// The value of an integer or bool expression of the named sizes.
int64_t evaluate(const ir::Expr& e, const Environment& environment);

}  // namespace einforge::interpreter
