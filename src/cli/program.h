#pragma once

// The program that a command is about: a file in the einsum language, or COMPUTE_V1.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "einforge/tensor.h"
#include "frontend/einsum.h"
#include "graph/graph.h"

namespace CLI {
class App;
}

namespace einforge::cli {

struct ProgramOptions {
  std::string file;                    ///< If there is none, COMPUTE_V1 is the program.
  std::vector<std::string> inputs;     ///< NAME=FILE.npy, or NAME=float32[rows:48, 24].
  std::vector<std::string> constants;  ///< NAME=FILE.npy.
  std::vector<std::string> outputs;    ///< Names. Empty means the program's own choice.
  std::string plan;                    ///< A plan or a dispatch table, or its file.
  double tune = 0;                     ///< Seconds.
  std::optional<std::string> text;     ///< Of `file`, once it is read: a pipe gives it only once.
};

/// Adds FILE, -i/--input, -c/--constant and --outputs.
void add_program_options(CLI::App& command, ProgramOptions& options);
/// Adds --plan and --tune.
void add_plan_options(CLI::App& command, ProgramOptions& options);

struct Program {
  std::string name;  ///< The file's stem, or "kernel".
  graph::Graph graph;
  std::map<std::string, Tensor> values;   ///< Of the inputs and constants that came from files.
  std::vector<DLTensor> constants;        ///< Follows graph.constants.
  std::optional<std::string> compute_v1;  ///< If that is what it came from.
  frontend::EinsumProgram parts;          ///< What `graph` was made from, VAMAP aside.
  bool has_vamap = false;

  /// Without a plan. It refers to this Program.
  [[nodiscard]] driver::Job job(const Target& target) const;
  /// `parts`, unless VAMAP has made the Graph another.
  [[nodiscard]] const frontend::EinsumProgram* portable() const {
    return has_vamap ? nullptr : &parts;
  }
  /// The values of the inputs that have any.
  [[nodiscard]] std::map<std::string, DLTensor> samples() const;
  /// For each input that is passed by position, a copy of its value, or else Antares's pattern at
  /// the sample sizes.
  [[nodiscard]] std::vector<Tensor> make_inputs() const;
};

/// Refuses what is wrong whatever the files hold.
void check_usage(const ProgramOptions& options, const Target& target);

/// The bytes of the program's file, which there must be.
std::string text_of(const ProgramOptions& options);

/// A file may hold COMPUTE_V1 too. That declares its own inputs, which --input and --constant then
/// replace, and has Antares's order: inputs and outputs are each sorted by name.
Program read_program(const ProgramOptions& options, const Target& target);

/// Refuses to write what is made from a program over one of the files that it is made from.
void spare_sources(const ProgramOptions& options, const std::string& destination);

/// For Job::plan: what --plan gives, or --tune finds, or else the records hold.
std::optional<std::string> choose_plan(const ProgramOptions& options, const Program& program,
                                       const Target& target);
std::optional<std::string> choose_plan(const ProgramOptions& options,
                                       const driver::Backend& backend, const driver::Job& job,
                                       std::map<std::string, DLTensor> samples,
                                       const frontend::EinsumProgram* portable = nullptr);

/// What COMPUTE_V1 is read with.
struct Parameters {
  std::optional<std::string> defines;  ///< DEFINES: a JSON object.
  std::optional<std::string> values;   ///< VAMAP: NAME:VALUE,...
  bool debug = false;
};

/// With no file and no options.
Program read_compute_v1(const std::string& text, const Parameters& parameters);

/// Splits NAME=VALUE. Anything else is wrong usage of `flag`, which wants `form`.
std::pair<std::string, std::string> split_assignment(const std::string& text, std::string_view flag,
                                                     std::string_view form);

}  // namespace einforge::cli
