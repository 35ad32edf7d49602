#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "aot/library.h"
#include "aot/recipe.h"

namespace einforge::aot {

struct SaveOptions {
  std::optional<std::string> name;  ///< Of a library. By default, the file's.
  std::optional<Targets> targets;   ///< Of a library. By default, default_targets().
};

/// Writes a shared library for ".so", a static one and its header for ".a", and otherwise a saved
/// kernel. Returns the files. A failure leaves those that were there whole.
std::vector<std::filesystem::path> save(const Recipe& recipe, const std::filesystem::path& path,
                                        const SaveOptions& options = {});

}  // namespace einforge::aot
