#pragma once

#include <string>

#include "graph/graph.h"
#include "plan/plan.h"
#include "support/machine.h"

namespace einforge::plan {

/// Says in words what `plan` does with `graph`, which is `written` after all rewrites.
std::string explain(const graph::Graph& written, const graph::Graph& graph, const Plan& plan,
                    const Machine& machine);

}  // namespace einforge::plan
