#pragma once

// The tuner. Its results are plans, which go into Job::plan.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/backend.h"
#include "frontend/einsum.h"
#include "tune/budget.h"
#include "tune/records.h"
#include "tune/rig.h"

namespace einforge::tune {

/// Where a search stands.
struct Progress {
  int64_t trials = 0;  ///< Candidates that were measured.
  double elapsed = 0;
  double fraction = 0;       ///< Of the budget, from 0 to 1.
  double seconds = 0;        ///< For one run of the best so far.
  double model_seconds = 0;  ///< For one run of the model's plan.
};

/// A search ends at whichever limit comes first, or when there is nothing left to try.
struct Settings {
  std::optional<double> seconds;
  std::optional<int64_t> trials;
  int batch = 16;                     ///< Candidates in a round.
  std::optional<double> run_timeout;  ///< A candidate that takes longer for one run is dropped.
  /// Whether the result goes into the records, and what becomes of one that is there.
  std::optional<Overwrite> commit = Overwrite::Always;
  /// Typical values of inputs, by name. Only those that steer indices and loops are used.
  std::map<std::string, DLTensor> samples;
  bool shows_bar = false;  ///< On standard error.
  /// After each round, and at the end. `plan` gives the best so far, whose output is checked.
  std::function<void(const Progress&, const std::function<std::string()>& plan)> on_round;
  RigMaker make_rig;  ///< In place of the backend's own.
  /// What the Graph was made from. With it, a cluster or the service may run the search.
  const frontend::EinsumProgram* program = nullptr;

  // For a search that runs for another process.
  std::vector<Record> known;                     ///< They come before this machine's records.
  std::function<void(const Record&)> on_record;  ///< With a unit's leader, after each trial.
  /// Searches only its share of the groups and of their candidates, and not the whole.
  std::optional<Part> part;
  bool skips_groups = false;  ///< After all parts, the whole.
};

struct Outcome {
  std::string plan;  ///< As JSON.
  Progress progress;
  std::vector<Progress> curve;  ///< The start, each improvement, and the end.
  int64_t duplicates = 0;       ///< Candidates that came to code which was already measured.
  int64_t failures = 0;         ///< Candidates that crashed, hung or gave a wrong result.
  int64_t peak_bytes = 0;       ///< The most memory that a process of the search has held.
  bool interrupted = false;     ///< By Ctrl-C, which keeps the best so far.
};

/// Refuses a backend that does not plan. Job::plan is not used.
Outcome search(const driver::Backend& backend, const driver::Job& job, const Settings& settings);

/// Searches at each value of a named size, sharing the budget. Outcome::plan is a dispatch table,
/// with the other architectures of `earlier`, the text of such a table. Times are sums over the
/// values, and the curve is the largest's.
Outcome search_sizes(const driver::Backend& backend, const driver::Job& job,
                     const Settings& settings, const std::string& size, std::vector<int64_t> values,
                     const std::optional<std::string>& earlier);

/// The plan that the records give, if they have anything for the program: the service's, and then
/// this machine's. Unreadable records only cost a warning.
std::optional<std::string> recall(const driver::Backend& backend, const driver::Job& job);

/// Whether they have the program or any of its groups, even if only to keep the model's plan.
bool has_records(const driver::Backend& backend, const driver::Job& job);

/// A bar of 50 columns, and a percentage.
std::string progress_bar(double fraction);

}  // namespace einforge::tune
