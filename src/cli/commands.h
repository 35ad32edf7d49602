#pragma once

// What the `einforge` command does, once its command line is read. A failure is an Error.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/variables.h"
#include "driver/backend.h"
#include "einforge/error.h"

namespace einforge::cli {

/// Exits with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// What the general options say.
struct Target {
  const driver::Backend& backend;
  std::optional<int> threads;
  bool debug = false;
  const Variables& variables;
  bool has_externs = false;
};

/// Antares's bare run: compiles COMPUTE_V1, runs it on a pattern, and reports checksums and time.
/// `save` also writes the source to a file.
void run_compute_v1(const std::optional<std::filesystem::path>& saved, const Target& target);

/// `eval`: the same run for a saved file, as it stands.
void evaluate_file(const std::filesystem::path& path, const Target& given);

/// `compile`: makes a project of a saved file.
void compile_file(const std::filesystem::path& path, const std::filesystem::path& folder,
                  const Target& given);

struct ProgramOptions;

/// What only `run` takes.
struct RunOptions {
  std::vector<std::string> saved;  ///< NAME=FILE. With none, the results are only printed.
  // For TVMScript.
  std::optional<std::string> function;
  bool as_written = false;
};

/// Runs an einsum program or a TensorIR function, and prints the start of each result.
void run_file(ProgramOptions options, const RunOptions& run, const Target& target);

}  // namespace einforge::cli
