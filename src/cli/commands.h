#pragma once

// What the `einforge` command does, once its command line is read. A failure is an Error.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "driver/backend.h"

namespace einforge::cli {

/// Where a kernel runs.
struct Target {
  const driver::Backend& backend;
  std::optional<int> threads;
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

struct TensorFile {
  std::string name;
  std::filesystem::path path;
};

/// Runs a program file on .npy files, and prints the start of each result. With no `outputs`, the
/// result is the last statement's and is not saved.
void run_file(const std::filesystem::path& program, const std::vector<TensorFile>& inputs,
              const std::vector<TensorFile>& outputs, const Target& target);

}  // namespace einforge::cli
