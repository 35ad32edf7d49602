#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace einforge::frontend {

/// COMPUTE_V1 for a saved file's header, where it must be a single line of a C++ comment, with
/// `defines` as its macros. Text that is so already is kept, and other text is written anew.
std::string on_one_line(std::string_view compute_v1, const std::vector<graph::Define>& defines);

}  // namespace einforge::frontend
