#pragma once

// Evaluates a Graph as it is written. It shares no arithmetic with the optimiser, so it can judge
// it.

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace einforge::interpreter {

/// Each list follows the Graph's list of that name. Tensors are dense and row-major.
struct Arguments {
  /// Written only where the Graph updates one.
  std::vector<void*> inputs;
  std::vector<const void*> constants;
  /// They overlap nothing else. The entry of an output that is an updated input is ignored.
  std::vector<void*> outputs;
  std::vector<int64_t> sizes;
};

/// Sums of floats are kept in float64. Every access is checked, whatever the Graph claims to have
/// proved, and one out of range raises an Error that names the tensor. So does a failed
/// Requirement, before anything is written.
void run_reference(const graph::Graph& graph, const Arguments& arguments);

/// Refuses a Graph that calls one of its defines, as run_reference does.
void check_runnable(const graph::Graph& graph);

}  // namespace einforge::interpreter
