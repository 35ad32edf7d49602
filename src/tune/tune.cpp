#include "tune/tune.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <utility>

#include "driver/blueprint.h"
#include "driver/compile.h"
#include "driver/table.h"
#include "graph/externs.h"
#include "graph/optimize.h"
#include "support/error.h"
#include "support/limits.h"
#include "support/log.h"
#include "support/suggest.h"
#include "tune/campaign.h"
#include "tune/elsewhere.h"
#include "tune/fingerprint.h"
#include "tune/interrupt.h"
#include "tune/service.h"

namespace einforge::tune {
namespace {

void check_request(const driver::Backend& backend, const Settings& settings) {
  if (!backend.plans()) fail("the backend '{}' has no plans to tune", backend.name);
  if (!backend.vendor && backend.build != driver::build_for_cpu) {
    fail("the backend '{}' cannot be tuned, since its code is not timed on its hardware",
         backend.name);
  }
  if (!settings.seconds && !settings.trials)
    fail("a search needs a limit, in seconds or in trials");
  if (!(settings.seconds.value_or(1) > 0) || settings.trials.value_or(1) <= 0 ||
      settings.batch <= 0) {
    fail("a search needs more than 0 seconds, trials and candidates in a round");
  }
}

Budget budget_for(const Settings& settings) {
  return {settings.seconds.value_or(kNever),
          settings.trials ? static_cast<double>(*settings.trials) : kNever};
}

void finish(Outcome& outcome, const Settings& settings) {
  Progress& progress = outcome.progress;
  if (!outcome.interrupted) progress.fraction = 1;
  if (settings.shows_bar && progress.seconds > 0) {
    fmt::print(stderr, "\r{}\n", progress_bar(progress.fraction));
  }
  if (outcome.interrupted) {
    warn(fmt::format("tuning was interrupted after {} candidates, and the best so far is kept",
                     progress.trials));
  }
  if (settings.on_round) settings.on_round(progress, [&] { return outcome.plan; });
}

/// Choices under which the Campaign's program packs its constants as `other` does. None if no
/// plan of this size can.
std::optional<plan::Choices> packing_like(const Candidate& other, const Campaign& campaign) {
  const auto packs_alike = [&](const plan::Choices& choices) {
    return make_candidate(campaign.optimized(), campaign.machine(), choices).packing ==
           other.packing;
  };
  plan::Choices choices;
  // The planner decides about layouts first, so the fewest decisions are taken over.
  for (const plan::Decision& decision : other.decisions) {
    if (packs_alike(choices)) return choices;
    choices[decision.name] = decision.taken;
  }
  return packs_alike(choices) ? std::optional(choices) : std::nullopt;
}

size_t position_of_size(const graph::Graph& graph, const std::string& name) {
  std::vector<std::string> names;
  for (const graph::Size& size : graph.sizes) names.push_back(size.var->name);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail("the program has no named size '{}'{}", name, did_you_mean(name, names));
  return found - names.begin();
}

/// What the records have for a program.
struct Known {
  graph::Graph optimized;
  Machine machine;
  plan::Choices choices;
};

std::optional<Known> look_up(const driver::Backend& backend, const driver::Job& job) {
  if (!backend.plans() || graph::extern_called_by(job.graph)) return std::nullopt;
  const Machine machine = driver::machine_for(driver::job_for(backend, job));
  Experience experience(machine);
  const bool asks = has_service();
  if (experience.is_blank() && !asks) return std::nullopt;
  const PassTimer timer("look in the records");
  Known known{job.graph, machine};
  graph::optimize(known.optimized);
  const Division division = divide(known.optimized, machine);
  if (asks) {
    std::vector<std::string> keys;
    for (const Unit* unit : division.units()) keys.push_back(unit->key);
    experience.add(service_records(machine_key(machine), keys));
  }
  std::optional<plan::Choices> choices = experience.choices_for(division);
  if (!choices) return std::nullopt;
  known.choices = std::move(*choices);
  return known;
}

}  // namespace

Outcome search(const driver::Backend& backend, const driver::Job& job, const Settings& settings) {
  check_request(backend, settings);
  const driver::Job own = driver::job_for(backend, job);
  std::optional<Outcome> found = search_elsewhere(own, settings);
  if (!found) {
    const InterruptGuard guard;
    Budget budget = budget_for(settings);
    found = Campaign(own, settings).run(budget, budget);
  }
  Outcome outcome = std::move(*found);
  finish(outcome, settings);
  return outcome;
}

Outcome search_sizes(const driver::Backend& backend, const driver::Job& job,
                     const Settings& settings, const std::string& size, std::vector<int64_t> values,
                     const std::optional<std::string>& earlier) {
  check_request(backend, settings);
  Budget budget = budget_for(settings);
  const size_t position = position_of_size(job.graph, size);
  std::ranges::sort(values, std::greater{});
  values.erase(std::unique(values.begin(), values.end()), values.end());
  if (values.empty() || values.back() < 1 || values.front() > kMaxExtent) {
    fail("the size '{}' needs values from 1 to {} to be tuned for", size, kMaxExtent);
  }
  driver::Table table = earlier ? driver::table_from_json(*earlier) : driver::Table{size};
  if (table.size != size) fail("the table is for the size '{}', not '{}'", table.size, size);

  const InterruptGuard guard;
  const driver::Job own = driver::job_for(backend, job);
  Settings quiet = settings;
  quiet.on_round = nullptr;
  Outcome outcome;
  std::optional<Candidate> largest;
  std::vector<driver::TableRow> rows;
  for (size_t i = 0; i < values.size(); ++i) {
    graph::Graph graph = job.graph;
    graph.sizes[position].sample = values[i];
    const driver::Job sized{graph, own.constants, std::nullopt, own.threads, false, own.backend};
    // The largest size chooses how constants are packed, so that the kernel keeps one copy.
    Campaign campaign(sized, quiet,
                      largest && !graph.constants.empty()
                          ? packing_like(*largest, Campaign(sized, quiet))
                          : std::nullopt);
    Budget share = budget.share(1 / static_cast<double>(values.size() - i));
    Outcome part = campaign.run(share, budget);
    int64_t most = std::numeric_limits<int64_t>::max();
    if (i == 0) {
      largest = make_candidate(campaign.optimized(), campaign.machine(), campaign.choices());
      outcome.curve = part.curve;
    } else {
      const double between =
          std::sqrt(static_cast<double>(values[i]) * static_cast<double>(values[i - 1]));
      most = std::clamp(static_cast<int64_t>(between), values[i], values[i - 1] - 1);
    }
    rows.insert(rows.begin(), {most, values[i], std::move(part.plan)});
    part.progress.seconds += outcome.progress.seconds;
    part.progress.model_seconds += outcome.progress.model_seconds;
    outcome.progress = part.progress;
    outcome.duplicates += part.duplicates;
    outcome.failures += part.failures;
    outcome.peak_bytes = std::max(outcome.peak_bytes, part.peak_bytes);
    outcome.interrupted = part.interrupted;
  }
  table.architectures[driver::machine_for(own).isa] = std::move(rows);
  outcome.plan = driver::to_json(table);
  finish(outcome, settings);
  return outcome;
}

bool has_records(const driver::Backend& backend, const driver::Job& job) {
  return look_up(backend, job).has_value();
}

std::optional<std::string> recall(const driver::Backend& backend, const driver::Job& job) {
  const std::optional<Known> known = look_up(backend, job);
  if (!known || known->choices.empty()) return std::nullopt;
  inform("records: found a plan");
  return plan_that_fits(known->optimized, known->machine, known->choices);
}

std::string progress_bar(double fraction) {
  constexpr int kColumns = 50;
  const int percent = static_cast<int>(std::clamp(fraction, 0.0, 1.0) * 100);
  return fmt::format("[{:<{}}] {:3}%", std::string(percent * kColumns / 100, '#'), kColumns,
                     percent);
}

}  // namespace einforge::tune
