#include "cli/antares_tuning.h"

#include <algorithm>
#include <cstdio>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/measure.h"
#include "driver/table.h"
#include "support/error.h"
#include "support/log.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

constexpr int kMostSteps = std::numeric_limits<int>::max();

std::optional<tune::Overwrite> read_commit(const Variable& commit) {
  const std::string word(trim(commit.text().value_or("0")));
  if (word == "0" || word == "false") return std::nullopt;
  return word == "force" ? tune::Overwrite::Always : tune::Overwrite::Never;
}

std::optional<std::string> read_config(const Variable& config, const std::string& text) {
  if (trim(text) == "null") return std::nullopt;  // As the header of an untuned file has it.
  try {
    std::string plan = driver::read_hint(text);
    if (!nlohmann::json::accept(plan)) fail("it is not JSON");
    return plan;
  } catch (const Error& problem) {
    throw UsageError(
        fmt::format("{} must be a plan or its file: {}", config.spelling(), problem.what()));
  }
}

std::string quoted_for_shell(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

void draw_bar(double fraction) {
  fmt::print("\r{}", tune::progress_bar(fraction));
  std::fflush(stdout);
}

}  // namespace

std::string config_text(const std::string& plan) {
  return nlohmann::ordered_json::parse(plan).dump(-1, ' ', true);
}

AntaresTuning::AntaresTuning(const Target& target)
    : backend_(target.backend),
      steps_(target.variables.step.whole_number(0, kMostSteps).value_or(0)),
      batch_(target.variables.batch.whole_number(1, kMostSteps).value_or(16)),
      commit_(read_commit(target.variables.commit)) {
  const Variables& variables = target.variables;
  if (const auto text = variables.config.text()) {
    config_ = read_config(variables.config, *text).value_or("");
    if (steps_ > 0) warn("STEP has no effect: CONFIG takes the place of tuning");
    steps_ = 0;
  }
  if (commit_ && steps_ == 0) warn("COMMIT has no effect: only what STEP finds can be recorded");
  shows_only_bar_ = steps_ > 0 && variables.progress.on_or(false);
}

AntaresTuning::Choice AntaresTuning::choose(const driver::Job& job, tune::Settings settings,
                                            const OnImprovement& on_improvement) const {
  if (config_) return {config_->empty() ? std::nullopt : config_};
  if (steps_ == 0) return {tune::recall(backend_, job)};
  if (commit_ == tune::Overwrite::Never && tune::has_records(backend_, job)) {
    fail("the records already have this program, or a part of it; COMMIT=force replaces that");
  }
  return search(job, std::move(settings), on_improvement);
}

AntaresTuning::Choice AntaresTuning::search(const driver::Job& job, tune::Settings settings,
                                            const OnImprovement& on_improvement) const {
  const double gigaflops = antares_flops(job.graph) / 1e9;
  Choice best{.performance = {.planned_steps = steps_}};
  const auto consider = [&](std::string plan, const tune::Progress& progress) {
    best.performance.seconds = progress.seconds;
    if (plan == best.plan) return;
    best.plan = std::move(plan);
    best.performance.step = progress.trials;
    if (on_improvement) on_improvement(*best.plan, best.performance);
  };
  settings.trials = steps_;
  settings.batch = batch_;
  settings.commit = commit_;
  std::optional<int64_t> shown;
  settings.on_round = [&](const tune::Progress& now, const std::function<std::string()>& plan) {
    if (shows_only_bar_) draw_bar(now.fraction);
    if (shows_only_bar_ && !on_improvement) return;
    consider(plan(), now);
    // A program that is not tuned has no time to show.
    if (shows_only_bar_ || now.seconds <= 0) return;
    if (std::exchange(shown, now.trials) == now.trials) return;
    fmt::print(
        "STEP[{} / {}] Current Best Config = {}, Perf = {:g} sec / op ({:g} Gflops), "
        "Occur Step = {};\n",
        now.trials, steps_, config_text(*best.plan), now.seconds, gigaflops / now.seconds,
        best.performance.step);
    std::fflush(stdout);
  };
  const tune::Outcome outcome = tune::search(backend_, job, settings);
  if (shows_only_bar_) fmt::print("\n");
  consider(outcome.plan, outcome.progress);
  best.performance.completed = !outcome.interrupted;

  // Beside the bar, this line appears only if the result would otherwise be lost.
  if (!shows_only_bar_ || (!commit_ && !on_improvement)) {
    fmt::print(shows_only_bar_ ? stderr : stdout, "[Best Config] CONFIG={}\n",
               quoted_for_shell(config_text(outcome.plan)));
  }
  return best;
}

}  // namespace einforge::cli
