#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "arith/range.h"
#include "graph/graph.h"
#include "plan/plan.h"

namespace einforge::plan {

/// What a valid plan implies for the stages of its Graph.
struct Placement {
  std::unordered_map<std::string, const graph::Stage*> stages;
  /// Attached stages whose values are needed outside their group, and so are stored whole.
  std::unordered_set<const graph::Stage*> escaping;
  /// The outputs of attached stages. Any other tensor is whole before its readers' groups start.
  std::unordered_set<ir::Buffer> attached;

  [[nodiscard]] const graph::Stage& of(const Nest& nest) const { return *stages.at(nest.stage); }
  /// The ranges of all axes in one tile, whose inner ends may be loaded.
  [[nodiscard]] arith::Box ranges_in(const graph::Stage& stage, arith::Box tile) const;
};

/// Checks that every stage runs once, after what it reads, in loops that suit it. Throws PlanError.
Placement validate(const graph::Graph& graph, const Plan& plan);

}  // namespace einforge::plan
