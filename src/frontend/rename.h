#pragma once

// Moves a program's text into another program.

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace einforge::frontend {

using Replacements = std::map<std::string, std::string, std::less<>>;

/// `text` with other names for tensors, and with expressions in place of named sizes.
std::string renamed(std::string_view text, const Replacements& tensors, const Replacements& sizes);

}  // namespace einforge::frontend
