#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/output.h"
#include "cli/tuning.h"
#include "driver/table.h"
#include "support/error.h"
#include "support/limits.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tune/tune.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

struct Sweep {
  std::string size;
  std::vector<int64_t> values;
};

Sweep read_sweep(const std::string& text) {
  const auto given = split_assignment(text, "--size", "NAME=V1,V2,...");
  Sweep sweep{given.first, {}};
  for (const std::string& piece : split_at_commas(given.second)) {
    const auto value = to_number<int64_t>(piece);
    if (!value || *value < 1 || *value > kMaxExtent) {
      throw UsageError(fmt::format("--size needs whole numbers from 1 to {}, but it has '{}'",
                                   kMaxExtent, piece));
    }
    sweep.values.push_back(*value);
  }
  return sweep;
}

std::optional<std::string> earlier_table(const fs::path& path) {
  if (is_standard_output(path)) return std::nullopt;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || fs::is_empty(path, ignored)) return std::nullopt;
  std::string text = driver::read_hint(fs::absolute(path));
  try {
    driver::table_from_json(text);
  } catch (const Error& problem) {
    fail("'{}' is no dispatch table to add to: {}", path.string(), problem.what());
  }
  return text;
}

void check_outputs(const TuneOptions& options) {
  if (!options.size.empty() && options.output.empty()) {
    throw UsageError("--size makes a dispatch table, so it needs --output FILE");
  }
  std::vector<fs::path> taken;
  for (const std::string& path : {options.program.file, options.output, options.curve}) {
    if (path.empty()) continue;
    std::error_code ignored;
    const fs::path place = fs::weakly_canonical(fs::absolute(path), ignored);
    if (!place.empty() && std::ranges::count(taken, place) > 0) {
      throw UsageError(fmt::format("'{}' is named twice, and would be written over", path));
    }
    taken.push_back(place);
    if (path == options.program.file) continue;
    spare_sources(options.program, path);
    check_writable(path);
  }
}

std::string curve_text(const std::string& name, const std::vector<tune::Progress>& curve) {
  using Json = nlohmann::ordered_json;
  Json points = Json::array();
  for (const tune::Progress& point : curve) {
    points.push_back(
        {{"trials", point.trials}, {"elapsed", point.elapsed}, {"seconds", point.seconds}});
  }
  const Json whole{{"version", 1}, {"kind", "tuning_curve"}, {"name", name}, {"points", points}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

void print_summary(const tune::Outcome& outcome, bool is_sweep) {
  const tune::Progress& end = outcome.progress;
  fmt::print("{} {} candidates in {:.1f} s, and dropped {} duplicates and {} failures.\n",
             outcome.interrupted ? "Interrupted. Measured" : "Measured", end.trials, end.elapsed,
             outcome.duplicates, outcome.failures);
  if (end.seconds > 0) {
    fmt::print("A run{} takes {}, against {} with the model's plan: {:.2f} times as fast.\n",
               is_sweep ? " at each size" : "", duration_text(end.seconds),
               duration_text(end.model_seconds), end.model_seconds / end.seconds);
  }
}

}  // namespace

std::string duration_text(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.4g} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.4g} ms", seconds * 1e3) : fmt::format("{:.4g} s", seconds);
}

void tune_program(const TuneOptions& options, const Target& target) {
  std::optional<Sweep> sweep;
  if (!options.size.empty()) sweep = read_sweep(options.size);
  check_outputs(options);
  const Program program = read_program(options.program, target);
  const driver::Job job = program.job(target);

  tune::Settings settings{.seconds = options.seconds,
                          .trials = options.trials,
                          .run_timeout = options.run_timeout,
                          .samples = program.samples(),
                          .shows_bar = isatty(STDERR_FILENO) != 0,
                          .program = options.run_timeout ? nullptr : program.portable()};
  if (!options.seconds && !options.trials) settings.seconds = TuneOptions::kDefaultSeconds;
  if (options.skips_records) settings.commit.reset();
  const tune::Outcome outcome =
      sweep ? tune::search_sizes(target.backend, job, settings, sweep->size, sweep->values,
                                 earlier_table(options.output))
            : tune::search(target.backend, job, settings);

  if (!options.output.empty()) write_file(options.output, fmt::format("{}\n", trim(outcome.plan)));
  if (!options.curve.empty()) write_file(options.curve, curve_text(program.name, outcome.curve));
  print_summary(outcome, sweep.has_value());
}

}  // namespace einforge::cli
