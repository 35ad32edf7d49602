#pragma once

// How Antares's variables choose a plan: by CONFIG, by tuning for STEP trials, or from the records.

#include <functional>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "cli/kernel_file.h"
#include "tune/tune.h"

namespace einforge::cli {

/// A plan as JSON on one line, as CONFIG has it.
std::string config_text(const std::string& plan);

class AntaresTuning {
 public:
  using OnImprovement = std::function<void(const std::string& plan, const Performance&)>;

  /// Refuses bad values as wrong usage, and warns of those that will have no effect.
  explicit AntaresTuning(const Target& target);

  /// Whether a progress bar takes the place of all else on standard output.
  [[nodiscard]] bool shows_only_bar() const { return shows_only_bar_; }

  struct Choice {
    std::optional<std::string> plan;
    Performance performance;  ///< Empty unless it was tuned.
  };

  /// `settings` has what the evaluator knows: the samples and the timeout. `on_improvement` may be
  /// empty.
  [[nodiscard]] Choice choose(const driver::Job& job, tune::Settings settings,
                              const OnImprovement& on_improvement) const;

 private:
  [[nodiscard]] Choice search(const driver::Job& job, tune::Settings settings,
                              const OnImprovement& on_improvement) const;

  const driver::Backend& backend_;
  std::optional<std::string> config_;
  int steps_;
  int batch_;
  std::optional<tune::Overwrite> commit_;
  bool shows_only_bar_;
};

}  // namespace einforge::cli
