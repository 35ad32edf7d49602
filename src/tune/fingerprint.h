#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "support/machine.h"

namespace einforge::tune {

enum class Detail : uint8_t {
  Exact,
  Structure,  ///< Without extents and other numbers.
};

/// A hash of `stages`, which are the Graph's, whatever their tensors and axes are called. Records
/// are found by it, so a change to what goes into it hides those that users have.
std::string fingerprint(const graph::Graph& graph, const std::vector<graph::Stage>& stages,
                        Detail detail);

/// Machines with the same text share their records.
std::string machine_key(const Machine& machine);

}  // namespace einforge::tune
