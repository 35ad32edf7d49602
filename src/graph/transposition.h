#pragma once

// The transpose of a load: from "each point adds to the element that it read" to "each element sums
// the points that read it". Threads can share such a gather, and vectors suit it.

#include <optional>
#include <string>
#include <vector>

#include "graph/derivative.h"

namespace einforge::graph {

/// A stage with the shape of the loaded tensor. There is none where data decides which points
/// read an element, or where the subscripts cannot be solved.
std::optional<Stage> gather_partial(const Graph& graph, std::string name,
                                    const std::vector<Axis>& axes, const Partial& partial);

}  // namespace einforge::graph
