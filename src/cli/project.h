#pragma once

#include <filesystem>
#include <optional>

#include "cli/kernel_file.h"

namespace einforge::cli {

/// Writes kernels.cpp, main.cpp and a Makefile, which need only a C++ compiler and make. Refuses a
/// file that does not build, and to replace files that are not from an earlier project.
/// With no `threads`, the program uses all that its machine has.
void write_project(const KernelFile& file, const std::filesystem::path& folder,
                   std::optional<int> threads, bool debug);

}  // namespace einforge::cli
