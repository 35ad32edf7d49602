#pragma once

// cmake/Version.cmake writes the definitions at build time.

#include <string_view>

namespace einforge::driver {

/// Such as "0.1.0".
std::string_view version();

/// Changes whenever the same loop IR could turn into other machine code.
std::string_view code_generator_version();

}  // namespace einforge::driver
