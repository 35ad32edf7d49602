#pragma once

// The language's functions: its own, and those of libm. What they refuse is a Mistake.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/arithmetic.h"

namespace einforge::frontend {

bool is_function(std::string_view name);

/// For suggestions.
std::vector<std::string> function_names();

/// `args[0].call(name, the other args, output)`. The function must exist.
Value call_function(Arithmetic& arithmetic, std::string_view name, const std::vector<Value>& args,
                    std::optional<ir::Type> output);

}  // namespace einforge::frontend
