#pragma once

// Chooses a stage's register tile by counting the instructions of each candidate.

#include <vector>

#include "graph/analysis.h"
#include "plan/decisions.h"
#include "plan/plan.h"
#include "support/machine.h"

namespace einforge::plan {

struct TileChoice {
  RegisterTile registers;
  double cycles = 0;       ///< For the whole stage on one core, with its data in the cache.
  double pack_cycles = 0;  ///< For packing its operands once.
  ir::Exprs panels;        ///< Operands to pack in panels along the vector axis.
  ir::Exprs copies;        ///< Operands to compute ahead, in the layout of their source.
  ir::Exprs row_panels;    ///< Operands to pack in panels along the first row axis.
  bool detach_results = false;

  [[nodiscard]] double total() const { return cycles + pack_cycles; }
};

struct Target {
  const graph::Graph& graph;
  const Machine& machine;
  const graph::BufferSet& prepared;
  Decisions& decisions;
  bool fuses = true;
  int64_t constant_bytes = 0;  ///< Of the whole program, which decides where each call finds them.

  /// Whether each call computes `buffer`.
  [[nodiscard]] bool is_intermediate(const ir::Buffer& buffer) const {
    return !prepared.contains(buffer) &&
           std::ranges::count(graph.inputs, buffer, &graph::Port::buffer) == 0;
  }
};

/// For a Map, and for any stage with a case_axis().
TileChoice choose_map_tile(const Target& target, const graph::Stage& stage);
/// For a Reduce, a Scan or an Update.
TileChoice choose_fold_tile(const Target& target, const graph::Stage& stage);
/// What the model alone would choose. It decides nothing, so the stage may be only a trial.
TileChoice estimate_fold_tile(const Target& target, const graph::Stage& stage);

/// The extent to plan for. A named size with a tiny sample may still be large at run time.
int64_t planning_extent(const graph::Graph& graph, const ir::Expr& extent);
/// For each of Stage::all_axes().
std::vector<int64_t> planning_extents(const graph::Graph& graph, const graph::Stage& stage);

/// As many as the stage's widest values allow; 1 if it cannot be vectorised.
int natural_lanes(const graph::Stage& stage, const Machine& machine);

/// The plain stores that writing one vector of `stage` costs, with its lanes along `var`.
double store_cost(const Target& target, const graph::Stage& stage, const ir::Expr& var, int lanes);

/// The plain loads that one vector of `load` costs, with its lanes along `var`.
double access_cost(const graph::Graph& graph, const ir::Expr& load, const ir::Expr& var, int lanes);

}  // namespace einforge::plan
