#pragma once

// How a program is called, as far as its syntax tells before any shape is known.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace einforge::frontend {

struct Interface {
  std::vector<std::string> inputs;    ///< In the order of mention.
  std::vector<std::string> keywords;  ///< The `alter` scalars, and the sizes that ranges name.
  /// A number for each dimension of each tensor. Those that one bare axis runs along share it.
  std::map<std::string, std::vector<int>> ties;
};

Interface interface_of(std::string_view text);

}  // namespace einforge::frontend
