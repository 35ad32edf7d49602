#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"
#include "plan/plan.h"

namespace einforge::plan {

/// What a valid plan implies for the stages of its Graph.
struct Placement {
  std::unordered_map<std::string, const graph::Stage*> stages;
  /// Attached stages whose values are needed outside their group, and so are stored whole.
  std::unordered_set<const graph::Stage*> escaping;

  [[nodiscard]] const graph::Stage& of(const Nest& nest) const { return *stages.at(nest.stage); }
};

/// Checks that every stage runs once, after what it reads, in loops that suit it. Throws PlanError.
Placement validate(const graph::Graph& graph, const Plan& plan);

}  // namespace einforge::plan
