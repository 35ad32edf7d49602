#pragma once

// Values to measure a program on.

#include <cstdint>
#include <map>
#include <string>

#include "einforge/tensor.h"
#include "graph/graph.h"

namespace einforge::bench {

/// Both ends are included.
struct Distribution {
  double least = -1;
  double most = 1;
  bool ascends = false;  ///< In even steps from one end to the other. Otherwise it is random.
};

/// For each input and constant, by name. Integers that a subscript loads keep it in range, and
/// those that cut an axis into ranges cut all of it, evenly.
std::map<std::string, Distribution> choose_distributions(const graph::Graph& graph);

/// At the sample sizes, and not initialised.
Tensor allocate(const graph::Graph& graph, const graph::Port& port);

/// The same seed gives the same values on every machine.
void fill(const Tensor& tensor, ir::Type type, const Distribution& distribution, uint64_t seed);

}  // namespace einforge::bench
