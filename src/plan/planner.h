#pragma once

#include "graph/graph.h"
#include "plan/decisions.h"
#include "plan/plan.h"
#include "support/machine.h"

namespace einforge::plan {

/// A good plan for an optimised Graph, from a model of the machine: nothing is run.
/// `graph` is left with the plan's rewrites applied.
Plan make_plan(graph::Graph& graph, const Machine& machine, bool fuse = true);

/// The same, but for the decisions that are overridden. The emitter may refuse such a plan.
Plan make_plan(graph::Graph& graph, const Machine& machine, Decisions& decisions);

}  // namespace einforge::plan
