#pragma once

#include <cstddef>

#include "graph/graph.h"

namespace einforge::graph {

/// Whether the outputs are proved to stay the same when any amounts are added to the elements of a
/// stage's result, as they do for the maximum that a softmax subtracts.
bool cancels_out(const Graph& graph, size_t stage);

}  // namespace einforge::graph
