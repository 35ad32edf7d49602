#pragma once

// Antares's envelope: `- N = 4; einstein_v2("y[P] = x[P]", {"x": f"float32[{N}]"})`.
// It looks like Python, but only literals, variables, arithmetic and f-strings have a meaning.

#include <string>
#include <string_view>
#include <vector>

#include "frontend/declaration.h"
#include "graph/graph.h"

namespace einforge::frontend {

struct ComputeV1 {
  std::string program;
  std::vector<Declaration> inputs;  ///< In the order written.
  std::vector<std::string> extra_outputs;
  std::vector<graph::Define> defines;
  /// What follows the colon of `## @...:`, split on `|`. They never change the values.
  std::vector<std::string> annotations;
};

/// A mistake is a ProgramError that points into `text`.
ComputeV1 parse_compute_v1(std::string_view text);

}  // namespace einforge::frontend
