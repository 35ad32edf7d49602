#pragma once

// A YAML file of programs and of the cases to run them in. docs/benchmarking.md gives its fields.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bench/params.h"

namespace einforge::bench {

/// A piece of a suite.
struct Field {
  std::string name;
  std::string text;
  std::string where;  ///< Its file, line and field, to start a message with.
};

struct ValueRange {
  Field least;  ///< Named after the tensor.
  Field most;
};

struct ProgramText {
  std::string name;
  Field text;
  std::vector<Field> inputs;
  std::vector<Field> constants;
  std::vector<std::string> outputs;
  std::vector<ValueRange> values;
};

struct Flags {
  std::optional<int> threads;
  std::optional<std::string> isa;
  double tune = 0;
  bool records = false;   ///< Whether the plan may come from the tuning records.
  bool constants = true;  ///< Otherwise they are passed at each call.
};

/// One point of a sweep.
struct Case {
  std::string name;
  Params params;        ///< Those that its program uses, and the flags that were given.
  ProgramText program;  ///< With the parameters filled in.
  Flags flags;
};

struct Selection {
  /// Each replaces a parameter wherever it is used. Commas separate the values to sweep.
  Params overrides;
  std::vector<std::string> only;  ///< Shell patterns for the names of cases. Empty means all.
};

/// Checks the suite's form. A mistake in a program or in a shape shows when its case is built.
std::vector<Case> read_suite(const std::filesystem::path& path, const Selection& selection);

}  // namespace einforge::bench
