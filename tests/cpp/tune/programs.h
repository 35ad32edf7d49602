#pragma once

#include <string>
#include <utility>
#include <vector>

#include "frontend/einsum.h"
#include "graph/optimize.h"

namespace einforge::tune {

using Tensors = std::vector<std::pair<std::string, std::string>>;

inline graph::Graph graph_of(const std::string& text, const Tensors& inputs,
                             const Tensors& constants = {}) {
  frontend::EinsumProgram source{.text = text};
  for (const auto& [name, type] : inputs)
    source.inputs.push_back(frontend::parse_declaration(name, type));
  for (const auto& [name, type] : constants)
    source.constants.push_back(frontend::parse_declaration(name, type));
  return frontend::build_graph(source);
}

inline graph::Graph optimized(graph::Graph graph) {
  graph::optimize(graph);
  return graph;
}

inline graph::Graph matmul(int size = 96) {
  const std::string type = "float32[" + std::to_string(size) + ", " + std::to_string(size) + "]";
  return graph_of("y[M, N] +=! a[M, K] * b[K, N]", {{"a", type}, {"b", type}});
}

}  // namespace einforge::tune
