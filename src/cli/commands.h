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
};

struct Evaluation {
  std::string compute_v1;
  bool check = false;
  std::vector<double> checksums;  ///< Expected of the first outputs.
  std::filesystem::path value_path;
  bool verbose = true;
};

/// Antares's bare run: compiles COMPUTE_V1, runs it on a pattern, and reports checksums and time.
void evaluate(const Evaluation& evaluation, const Target& target);

struct ProgramOptions;

/// Runs a program, and prints the start of each result. `saved` are NAME=FILE; with none, the
/// result is the last statement's and is not saved.
void run_file(ProgramOptions options, const std::vector<std::string>& saved, const Target& target);

}  // namespace einforge::cli
