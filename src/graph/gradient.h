#pragma once

#include <vector>

#include "graph/graph.h"

namespace einforge::graph {

/// The backward program of one that has not been through insert_checks. It takes the same inputs
/// and then, for each float output y, its gradient `d_y`. It gives `grad_x` for each input x whose
/// position is in `wrt`, and updates none. What it needs of the forward program it computes again.
Graph differentiate(Graph graph, const std::vector<int>& wrt);

}  // namespace einforge::graph
