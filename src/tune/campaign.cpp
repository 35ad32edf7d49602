#include "tune/campaign.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "driver/blueprint.h"
#include "driver/device_target.h"
#include "graph/externs.h"
#include "graph/optimize.h"
#include "support/error.h"
#include "support/log.h"
#include "tune/interrupt.h"

namespace einforge::tune {

namespace {

/// Less than this would go on starting the Lab.
constexpr double kLeastSeconds = 0.25;

/// Of the model's time.
double share_of(const Progress& progress) {
  return progress.model_seconds > 0 ? progress.seconds / progress.model_seconds : 1;
}

bool has_room(const Budget& budget) {
  return budget.seconds_left() >= kLeastSeconds && budget.trials_left() > 0 && !is_interrupted();
}

/// For a unit that costs `cost`, which it takes out of the `rest`.
Budget share_for(double cost, double& rest, Budget& budget) {
  const double part = std::min(std::max(cost / rest, kLeastSeconds / budget.seconds_left()), 1.0);
  rest -= cost;
  return budget.share(part);
}

std::shared_ptr<const driver::DeviceTarget> target_for(const driver::Job& job) {
  if (job.backend == nullptr || !job.backend->vendor) return nullptr;
  auto target = std::make_shared<const driver::DeviceTarget>(driver::target_of(*job.backend));
  if (!target->device) fail("tuning needs a device, but {}", target->absence);
  return target;
}

}  // namespace

Campaign::Campaign(const driver::Job& job, const Settings& settings,
                   std::optional<plan::Choices> start)
    : job_(job),
      settings_(settings),
      target_(target_for(job)),
      machine_(driver::machine_for(job)),
      graph_(job.graph),
      start_(std::move(start)),
      samples_(settings.samples),
      experience_(machine_),
      choices_(start_.value_or(plan::Choices{})) {
  graph::optimize(graph_);
  experience_.add(settings.known);
  for (size_t i = 0; i < job.constants.size(); ++i)
    samples_.emplace(job.graph.constants[i].name, job.constants[i]);
}

Outcome Campaign::run(Budget& budget, const Budget& overall) {
  overall_ = &overall;
  if (const auto name = graph::extern_called_by(graph_)) {
    warn(fmt::format(
        "a program that calls the extern '{}' is not tuned, since trials run in another process",
        *name));
  } else if (job_.graph.defines.empty()) {
    search(budget);
    if (budget.trials() == 0 && !start_) follow_records();
  } else {
    warn("a program with defines is not tuned, since each candidate would need the C++ compiler");
  }
  report(true);
  // A drift in the machine's speed must not look like a gain.
  for (Progress& point : outcome_.curve) {
    point.seconds = share_of(point) * outcome_.progress.model_seconds;
    point.model_seconds = outcome_.progress.model_seconds;
  }
  outcome_.plan = plan();
  outcome_.interrupted = is_interrupted();
  return std::move(outcome_);
}

void Campaign::search(Budget& budget) {
  constexpr double kShareOfGroups = 0.7;
  const Division division = divide(graph_, machine_);
  if (settings_.part) return search_part(division, *settings_.part, budget);
  if (!division.whole) {
    for (const Unit& unit : division.groups) hold_contest(unit, true, budget);
    return;
  }
  {
    Contest whole(choices_, rules_for(graph_));
    if (const auto problem = whole.time_baseline(budget)) {
      if (!is_interrupted()) warn("the program is not tuned: " + *problem);
      return;
    }
    outcome_.progress.seconds = outcome_.progress.model_seconds = whole.baseline_seconds();
  }
  double cycles = 0;
  for (const Unit& unit : division.groups) {
    cycles += unit.cycles + 1;
    if (const auto known = start_ ? std::nullopt : experience_.choices_for(unit))
      adopt(unit, *known);
  }
  Budget for_groups = budget.share(settings_.skips_groups ? 0 : kShareOfGroups);
  for (const Unit& unit : division.groups) {
    if (!has_room(for_groups)) break;
    Budget share = share_for(unit.cycles + 1, cycles, for_groups);
    hold_contest(unit, false, share);
  }
  if (!is_interrupted()) hold_contest(*division.whole, true, budget);
}

/// The groups' costs lie along a line, which the parts divide evenly. A group that spans several
/// parts has its candidates divided among them.
void Campaign::search_part(const Division& division, Part part, Budget& budget) {
  double total = 0;
  for (const Unit& unit : division.groups) total += unit.cycles + 1;
  std::vector<std::pair<const Unit*, Part>> own;
  double end = 0;
  double rest = 0;
  for (const Unit& unit : division.groups) {
    const double begin = std::exchange(end, end + ((unit.cycles + 1) / total * part.count));
    auto first = static_cast<int>(std::lround(begin));
    const int count = static_cast<int>(std::lround(end)) - first;
    if (count == 0) first = std::min(static_cast<int>((begin + end) / 2), part.count - 1);
    const Part candidates{part.index - first, std::max(count, 1)};
    if (candidates.index < 0 || candidates.index >= candidates.count) continue;
    own.emplace_back(&unit, candidates);
    rest += (unit.cycles + 1) / candidates.count;
  }
  for (const auto& [unit, candidates] : own) {
    if (!has_room(budget)) break;
    Budget share = share_for((unit->cycles + 1) / candidates.count, rest, budget);
    hold_contest(*unit, !division.whole, share, candidates);
  }
}

/// A search that measured nothing must not give a slower kernel than no search would.
void Campaign::follow_records() {
  if (experience_.is_blank()) return;
  const auto known = experience_.choices_for(divide(graph_, machine_));
  choices_ = known && plan_that_fits(graph_, machine_, *known) ? *known : plan::Choices{};
}

void Campaign::hold_contest(const Unit& unit, bool is_whole, Budget& budget, Part candidates) {
  Contest contest(start_.value_or(plan::Choices{}), rules_for(unit.graph));
  std::vector<plan::Choices> seeds = experience_.seeds_for(unit);
  // Its own record is the first trial, so no search replaces that without having measured it.
  const std::optional<plan::Choices> record = experience_.choices_for(unit);
  seeds.insert(seeds.begin() + (record && !seeds.empty() ? 1 : 0), choices_);
  if (start_) seeds.emplace_back();
  // Without a trial of the whole, what the groups gained has not been seen to add up.
  const plan::Choices proven = start_.value_or(unit.named(record.value_or(plan::Choices{})));
  if (const auto problem = contest.time_baseline(budget)) {
    if (is_interrupted()) return;
    (is_whole ? warn : inform)(fmt::format("{} is not tuned: {}", unit.summary, *problem));
    if (is_whole) choices_ = proven;
    return;
  }

  Progress& progress = outcome_.progress;
  const double before = progress.seconds;
  const auto take_stock = [&] {
    const double gain = contest.baseline_seconds() * (1 - contest.leader().time);
    if (is_whole) progress.model_seconds = contest.baseline_seconds();
    progress.seconds =
        is_whole ? progress.model_seconds - gain
                 : std::max(before - (gain * static_cast<double>(unit.places.size())), 0.0);
    adopt(unit, unit.numbered(contest.leader().choices));
  };
  if (outcome_.curve.empty()) {
    if (is_whole) take_stock();
    report(false);
  }
  const int64_t earlier_trials = budget.trials();
  const auto leader = [&] {
    return experience_.completed(unit,
                                 {.choices = unit.numbered(contest.leader().choices),
                                  .seconds = contest.baseline_seconds() * contest.leader().time,
                                  .model_seconds = contest.baseline_seconds(),
                                  .trials = budget.trials()});
  };
  contest.run(seeds, candidates, budget, [&] {
    take_stock();
    if (settings_.on_record) settings_.on_record(leader());
    report(false);
  });
  outcome_.duplicates += contest.duplicates();
  outcome_.failures += contest.failures();
  outcome_.peak_bytes = std::max(outcome_.peak_bytes, contest.peak_bytes());
  const bool has_trials = budget.trials() > earlier_trials;
  if (!has_trials && (!is_whole || is_interrupted())) return;
  take_stock();
  if (!has_trials) choices_ = proven;
  if (start_ || !has_trials) return;
  if (settings_.on_record) settings_.on_record(leader());
  if (settings_.commit) experience_.store({leader()}, *settings_.commit);
}

/// `choices` has numbered stages, and replaces what was chosen for them at each of the unit's
/// places.
void Campaign::adopt(const Unit& unit, const plan::Choices& choices) {
  for (size_t place = 0; place < unit.places.size(); ++place) {
    std::erase_if(choices_, [&](const auto& choice) {
      return std::ranges::count(unit.places[place], plan::origin_of(choice.first)) > 0;
    });
    choices_.merge(unit.named(choices, place));
  }
}

void Campaign::report(bool is_last) {
  constexpr double kRedraw = 0.1;
  Progress& progress = outcome_.progress;
  progress.trials = overall_->trials();
  progress.elapsed = overall_->elapsed();
  progress.fraction = overall_->fraction();
  std::vector<Progress>& curve = outcome_.curve;
  if (is_last || curve.empty() || share_of(progress) < 0.995 * share_of(curve.back())) {
    curve.push_back(progress);
  }
  if (settings_.shows_bar && progress.seconds > 0 &&
      (is_last || progress.elapsed > last_drawn_ + kRedraw)) {
    last_drawn_ = progress.elapsed;
    fmt::print(stderr, "\r{} {} tried, {:.2f}x\033[K", progress_bar(progress.fraction),
               progress.trials, progress.model_seconds / progress.seconds);
  }
  if (settings_.on_round && !is_last && progress.trials > 0 &&
      progress.trials % settings_.batch == 0) {
    settings_.on_round(progress, [this] { return plan(); });
  }
}

Contest::Rules Campaign::rules_for(const graph::Graph& graph) const {
  return {[this, &graph](const plan::Choices& choices) {
            return make_candidate(graph, machine_, choices);
          },
          [this, &graph](const std::string& baseline) {
            const Trial trial{graph, machine_, samples_, baseline, target_};
            if (settings_.make_rig) return settings_.make_rig(trial);
            return target_ ? make_device_rig(trial) : make_cpu_rig(trial);
          },
          target_ ? runtime::default_threads().count : machine_.threads,
          settings_.run_timeout.value_or(kNever),
          start_.has_value(),
          target_ ? Isolation::None : Isolation::Sandbox};
}

std::string Campaign::plan() const { return make_candidate(graph_, machine_, choices_).plan; }

}  // namespace einforge::tune
