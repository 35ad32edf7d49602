#pragma once

// Turns what was built for COMPUTE_V1 into one of Antares's saved kernels.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cli/kernel_file.h"
#include "cli/program.h"
#include "driver/compile.h"

namespace einforge::cli {

class SourceWriter {
 public:
  SourceWriter(const Program& program, const Target& target);

  /// The header has the plan that the code follows, and not a hint that was passed over.
  [[nodiscard]] std::string text_of(const driver::Blueprint& blueprint) const;
  /// For a kernel that has no source, what it says of itself takes the code's place.
  [[nodiscard]] std::string text_of(const driver::Compiled& compiled) const;

 private:
  [[nodiscard]] std::string formatted(const std::string& source) const;

  std::optional<std::filesystem::path> formatter_;  ///< Set under FORMAT.
  Interface globals_;
  Header header_;
};

bool has_source(const driver::Compiled& compiled);

/// VAMAP, as a header has it.
std::optional<std::string> values_of(const Variables& variables);

/// Without the number of a device.
std::string_view name_of(const driver::Backend& backend);

}  // namespace einforge::cli
