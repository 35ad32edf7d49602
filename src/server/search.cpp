#include "server/search.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "server/worker.h"
#include "tune/records_json.h"

namespace einforge::server {
namespace {

/// `fresh`, as it follows on from what an earlier search of the job had found.
tune::Report joined(const tune::Report& earlier, tune::Report fresh) {
  const tune::Progress& start = earlier.progress;
  const auto shift = [&](tune::Progress& point) {
    point.trials += start.trials;
    point.elapsed += start.elapsed;
    point.fraction = start.fraction + ((1 - start.fraction) * point.fraction);
  };
  shift(fresh.progress);
  std::ranges::for_each(fresh.curve, shift);
  // A search starts from the model's plan, and its first trial gets back to the earlier one's.
  const bool skips_start = !earlier.curve.empty() && !fresh.curve.empty();
  fresh.curve.erase(fresh.curve.begin(), fresh.curve.begin() + (skips_start ? 1 : 0));
  fresh.curve.insert(fresh.curve.begin(), earlier.curve.begin(), earlier.curve.end());
  fresh.step = fresh.plan == earlier.plan ? earlier.step : fresh.step + start.trials;
  for (const tune::Record& record : earlier.records) {
    if (std::ranges::count(fresh.records, record.group, &tune::Record::group) == 0)
      fresh.records.push_back(record);
  }
  return fresh;
}

}  // namespace

void search(const Job& job, const Options& options, Quiet* quiet, const Listener& listener) {
  constexpr double kHeartbeat = 0.1;
  const tune::Progress& start = job.report.progress;
  const double seconds = job.seconds.value_or(options.job_seconds) - start.elapsed;
  if (seconds <= 0 || (job.trials && *job.trials <= start.trials)) return;
  Json request = job.subject;
  request.update({{"action", "tune"},
                  {"machine", job.machine},
                  {"seconds", seconds},
                  {"records", to_json(job.report.records)},
                  {"waits", true}});
  if (job.trials) request["trials"] = *job.trials - start.trials;

  const auto end_timing = [](Quiet* timed) { timed->end_timing(); };
  const std::unique_ptr<Quiet, decltype(end_timing)> timing(quiet);
  const auto wait_for_quiet = [&] {
    if (quiet != nullptr) tune::Stopwatch::pause([&] { quiet->begin_timing(); });
  };
  wait_for_quiet();
  const tune::Stopwatch watch;
  Worker worker(std::move(request), options);
  while (watch.seconds() < seconds + options.plan_seconds) {
    const std::optional<Json> message = worker.receive(net::after(kHeartbeat));
    if (!message) {
      if (!listener(nullptr)) return;
      continue;
    }
    const tune::Report fresh = tune::report_from_json(*message);
    const bool is_last = message->contains("warnings");
    if (is_last && fresh.progress.trials == 0) {
      if (start.trials > 0) return;
      const auto warnings = json_field<std::vector<std::string>>(*message, "warnings");
      if (fresh.progress.seconds <= 0 && !warnings.empty()) fail("{}", fmt::join(warnings, "; "));
    }
    const tune::Report report = joined(job.report, fresh);
    if (!listener(&report) || is_last) return;
    wait_for_quiet();
    worker.let_go_on();
  }
  fail("it was stopped, {} s past its time", options.plan_seconds);
}

}  // namespace einforge::server
