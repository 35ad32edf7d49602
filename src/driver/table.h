#pragma once

// Dispatch tables: for each architecture, a plan for each range of one named size.

#include <string>

namespace einforge::driver {

/// The JSON of a plan or a table, given that or the path of a file with it.
std::string read_hint(const std::string& text_or_path);

}  // namespace einforge::driver
