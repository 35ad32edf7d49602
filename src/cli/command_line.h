#pragma once

#include "einforge/error.h"

namespace einforge::cli {

/// The whole `einforge` command. It lives in the shared library, so that LLVM is shipped once.
/// Returns 0 on success, 1 on a failure and 2 on wrong usage.
EINFORGE_API int run_command_line(int argc, const char* const* argv) noexcept;

}  // namespace einforge::cli
