#pragma once

// Antares's evaluator: it runs a program on a pattern, and reports checksums and time.

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/kernel_file.h"
#include "cli/subject.h"
#include "cli/variables.h"
#include "graph/graph.h"

namespace einforge::cli {

struct Evaluation {
  /// Refuses bad values as wrong usage.
  Evaluation(const Variables& variables, bool debug);

  bool times_first_run;  ///< Rather than repeat it, and all that it prints.
  bool check;
  std::vector<double> checksums;  ///< Expected of the first outputs.
  std::filesystem::path value_path;
  int dumps;                      ///< How many runs print what each kernel wrote.
  std::optional<double> timeout;  ///< For one run.
};

class Evaluator {
 public:
  /// Refuses all that it can before any work. `graph` is the program that the subject should
  /// compute, if that is known; a check needs it.
  Evaluator(Evaluation evaluation, Interface globals, const graph::Graph* graph);

  /// The values that every subject is given.
  [[nodiscard]] std::map<std::string, DLTensor> inputs() const;

  /// Returns the seconds for one run. A failed check is an Error, after the report.
  double evaluate(Subject& subject, bool reports) const;

 private:
  void give_inputs(const Subject& subject) const;
  [[nodiscard]] std::vector<std::string> compare_checksums(const std::vector<double>& got) const;
  [[nodiscard]] std::vector<std::string> compare_with_reference(const Subject& subject) const;

  Evaluation evaluation_;
  Interface globals_;
  double flops_;
  std::map<std::string, Tensor> inputs_;
  std::unique_ptr<Subject> reference_;
};

}  // namespace einforge::cli
