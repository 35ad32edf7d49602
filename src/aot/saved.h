#pragma once

// The file of a saved kernel. docs/export.md describes it, and every later release must read it.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "aot/recipe.h"

namespace einforge::aot {

struct SavedKernel {
  frontend::EinsumProgram program;
  std::string backend;
  std::optional<Advice> advice;
  std::vector<DLTensor> constants;  ///< They point into the two below, and may be misaligned.
  std::vector<std::vector<int64_t>> shapes;
  std::vector<char> bytes;
};

void write_saved(const Recipe& recipe, const std::filesystem::path& path);

/// Whether a regular file begins as a saved kernel of any version does.
bool is_saved_kernel(const std::filesystem::path& path);

/// Refuses a file that is damaged, newer or of another kind.
SavedKernel read_saved(const std::filesystem::path& path);

}  // namespace einforge::aot
