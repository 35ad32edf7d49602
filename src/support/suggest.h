#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace einforge {

/// "; did you mean 'long'?" for the candidate that `word` is likely a slip for, or else "".
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace einforge
