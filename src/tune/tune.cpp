#include "tune/tune.h"

#include "driver/compile.h"

namespace einforge::tune {

// PLACEHOLDER
Outcome search(const driver::Backend& backend, const driver::Job& job, const Settings& settings) {
  Outcome outcome{*driver::compile(backend, job)->report.plan,
                  {settings.trials.value_or(1), 1, 1, 1e-3, 1e-3}};
  outcome.curve = {outcome.progress};
  if (settings.on_round) settings.on_round(outcome.progress, [&] { return outcome.plan; });
  return outcome;
}

Outcome search_sizes(const driver::Backend& backend, const driver::Job& job,
                     const Settings& settings, const std::string&, std::vector<int64_t>,
                     const std::optional<std::string>&) {
  return search(backend, job, settings);
}

std::optional<std::string> recall(const driver::Backend&, const driver::Job&) { return {}; }

std::string progress_bar(double) { return ""; }

}  // namespace einforge::tune
