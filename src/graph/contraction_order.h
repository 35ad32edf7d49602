#pragma once

#include "graph/graph.h"

namespace einforge::graph {

/// Splits a sum of products into a chain of smaller sums, where that saves much work:
/// `a[I, J] * b[J, K] * v[K]` becomes two matrix-vector products. The last keeps the stage's
/// outputs.
void order_contractions(Graph& graph);

}  // namespace einforge::graph
