#include "tune/contest.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "support/log.h"
#include "support/median.h"
#include "tune/interrupt.h"

namespace einforge::tune {
namespace {

constexpr double kTurn = 2e-3;
constexpr double kFinalTurn = 5e-3;
/// A smaller gain is not worth leaving the model's plan for, and is mostly noise.
constexpr double kLeastGain = 0.99;
constexpr double kHopeless = 1.3;
constexpr size_t kRunnersUp = 11;
constexpr size_t kFinalists = 4;
constexpr int kFinalRounds = 11;
constexpr double kLargestBatch = 16;

bool is_over(const Budget& budget) { return budget.seconds_left() <= 0 || is_interrupted(); }

}  // namespace

Contest::Contest(const plan::Choices& start, Rules rules)
    : rules_(std::move(rules)),
      baseline_(rules_.make_candidate(start)),
      lab_([this] { return rules_.make_rig(baseline_.plan); }, rules_.isolation),
      best_{baseline_} {}

std::optional<std::string> Contest::time_baseline(const Budget& budget) {
  const Stopwatch watch;
  const auto code = lab_.build({baseline_.plan}, budget.seconds_left());
  const auto seconds =
      code ? lab_.time(baseline_.plan, kFinalTurn, kNever, budget.seconds_left()) : std::nullopt;
  if (!code || !seconds)
    return is_over(budget) ? "the time ran out before one run" : lab_.problem();
  if (*seconds > rules_.run_timeout)
    return fmt::format("one run takes {:.3g} s, which is past the timeout", *seconds);
  codes_.insert(std::hash<std::string>{}(code->front()));
  baseline_seconds_ = leader_seconds_ = *seconds;
  setup_seconds_ = watch.seconds();
  return std::nullopt;
}

void Contest::run(const std::vector<plan::Choices>& seeds, Part candidates, Budget& budget,
                  const std::function<void()>& on_trial) {
  Proposer proposer(rules_.make_candidate, baseline_, seeds,
                    rules_.keeps_packing ? std::optional(baseline_.packing) : std::nullopt,
                    candidates);
  const double reserve = std::min(seconds_for_final(), budget.seconds_left() / 5);
  const auto goes_on = [&] {
    return budget.trials_left() > 0 && budget.seconds_left() > reserve && !is_interrupted();
  };
  while (goes_on()) {
    std::vector<Candidate> batch = next_batch(proposer, budget);
    if (batch.empty()) break;
    const std::optional<double> seconds = time(leader(), kTurn, budget);
    if (!seconds) break;
    leader_seconds_ = *seconds;
    baseline_seconds_ = std::min(baseline_seconds_, leader().time < 1 ? kNever : *seconds);
    for (size_t i = 0; i < batch.size() && goes_on(); ++i) {
      // One that the clock or Ctrl-C cut short has not lost, so it is no trial.
      if (!judge(std::move(batch[i]), proposer, budget) && is_over(budget)) break;
      budget.spend_trial();
      on_trial();
    }
  }
  hold_final(budget);
}

/// Candidates are compiled side by side, and none while another is timed.
std::vector<Candidate> Contest::next_batch(Proposer& proposer, const Budget& budget) {
  // Several for each thread even out their times, unless compiling them would use up the budget.
  const double each = budget.seconds_left() > 20 * setup_seconds_ ? 3 : 1;
  const auto size =
      static_cast<size_t>(std::min({each * rules_.threads, kLargestBatch, budget.trials_left()}));
  std::vector<Candidate> batch;
  while (batch.empty()) {
    std::vector<Candidate> proposed;
    std::vector<std::string> plans;
    while (proposed.size() < size) {
      std::optional<Candidate> candidate = proposer.next(best_, budget);
      if (!candidate) break;
      plans.push_back(candidate->plan);
      proposed.push_back(std::move(*candidate));
    }
    if (proposed.empty()) break;
    const auto together = lab_.build(plans, patience(budget));
    for (size_t i = 0; i < proposed.size(); ++i) {
      // If one brought the others down with it, each gets a try of its own.
      const auto codes = together ? together : lab_.build({plans[i]}, patience(budget));
      const std::string code = codes ? codes->at(together ? i : 0) : "";
      if (!codes) count_failure(proposed[i], lab_.problem(), budget);
      if (!code.empty() && codes_.insert(std::hash<std::string>{}(code)).second) {
        batch.push_back(std::move(proposed[i]));
        continue;
      }
      duplicates_ += code.empty() ? 0 : 1;
      proposer.learn(proposed[i], kNever);
    }
  }
  return batch;
}

/// Whether it came through, be it fast or slow.
bool Contest::judge(Candidate candidate, Proposer& proposer, const Budget& budget) {
  const std::optional<double> ratio = duel(candidate, budget);
  const bool leads = ratio && *ratio < kLeastGain;
  if (!ratio || (leads && !is_right(candidate, budget))) {
    proposer.learn(candidate, kNever);
    return false;
  }
  candidate.time = *ratio * leader().time;
  inform(
      fmt::format("tuner: {:.3f} {}{}", candidate.time, candidate.choices, leads ? " leads" : ""));
  proposer.learn(candidate, candidate.time / candidate.parent_time);
  if (*ratio > kHopeless) return true;
  if (leads) leader_seconds_ *= *ratio;
  const auto place = leads ? best_.begin()
                           : std::ranges::upper_bound(best_.begin() + 1, best_.end(),
                                                      candidate.time, {}, &Candidate::time);
  best_.insert(place, std::move(candidate));
  if (best_.size() > 1 + kRunnersUp) best_.pop_back();
  return true;
}

/// The challenger's time over the leader's. It stays in only while it looks like a winner, so a
/// result below kLeastGain has been seen in several turns.
std::optional<double> Contest::duel(const Candidate& challenger, const Budget& budget) {
  // A long run is an average by itself.
  const bool is_slow = leader_seconds_ > 10 * kTurn;
  const size_t turns = is_slow ? 4 : 7;
  std::vector<double> ratios;
  while (ratios.size() < turns) {
    if (!ratios.empty()) {
      const std::optional<double> theirs = time(leader(), kTurn, budget);
      if (!theirs) return std::nullopt;
      leader_seconds_ = *theirs;
    }
    const std::optional<double> ours = time(challenger, kTurn, budget);
    if (!ours || *ours > rules_.run_timeout) return std::nullopt;
    ratios.push_back(*ours / leader_seconds_);
    const double bar =
        ratios.size() == 1 && !is_slow ? 1.03 : (ratios.size() <= 2 ? 1.0 : kLeastGain);
    if (median(ratios) >= bar) break;
    if (ratios.size() >= 3 && std::ranges::max(ratios) < 0.93) break;
  }
  return median(ratios);
}

/// Among many candidates some win by luck, so the best few run again, in turns with the baseline.
void Contest::hold_final(const Budget& budget) {
  std::vector<Candidate> finalists{baseline_};
  for (const Candidate& candidate : best_) {
    if (finalists.size() > kFinalists || candidate.time > std::min(1.03 * leader().time, 1.0))
      break;
    if (candidate.plan == baseline_.plan) continue;
    if (&candidate == &leader() || is_right(candidate, budget)) finalists.push_back(candidate);
  }
  if (finalists.size() == 1) return;
  std::vector<std::vector<double>> ratios(finalists.size());
  std::vector<double> baseline_times;
  for (int round = 0; round < kFinalRounds; ++round) {
    std::vector<double> times(finalists.size());
    for (size_t i = 0; i < times.size(); ++i) {
      const size_t next = (i + round) % times.size();
      times[next] = time(finalists[next], kFinalTurn, budget).value_or(kNever);
    }
    if (is_over(budget) || times[0] == kNever) break;
    baseline_times.push_back(times[0]);
    for (size_t i = 0; i < times.size(); ++i) ratios[i].push_back(times[i] / times[0]);
  }
  if (baseline_times.size() < 3) return;  // The duels said more than that.
  baseline_seconds_ = median(baseline_times);
  for (size_t i = 0; i < finalists.size(); ++i) finalists[i].time = median(ratios[i]);
  const Candidate& winner = *std::ranges::min_element(finalists, {}, &Candidate::time);
  best_ = {winner.time < kLeastGain ? winner : baseline_};
}

std::optional<double> Contest::time(const Candidate& candidate, double turn, const Budget& budget) {
  const double cutoff =
      turn == kTurn && &candidate != &leader() ? kHopeless * leader_seconds_ : kNever;
  const std::optional<double> seconds = lab_.time(candidate.plan, turn, cutoff, patience(budget));
  if (!seconds) count_failure(candidate, lab_.problem(), budget);
  return seconds;
}

bool Contest::is_right(const Candidate& candidate, const Budget& budget) {
  const std::optional<bool> verdict = lab_.is_right(candidate.plan, patience(budget));
  if (verdict != true)
    count_failure(candidate, verdict ? "its result is wrong" : lab_.problem(), budget);
  return verdict == true;
}

void Contest::count_failure(const Candidate& candidate, const std::string& reason,
                            const Budget& budget) {
  if (is_over(budget)) return;
  ++failures_;
  inform(fmt::format("tuner: {} is dropped: {}", candidate.choices, reason));
}

/// How long to wait before a request counts as hung. It may have to start the Lab again.
double Contest::patience(const Budget& budget) const {
  return std::min(1 + (8 * setup_seconds_), budget.seconds_left());
}

double Contest::seconds_for_final() const {
  const double turn = baseline_seconds_ > 10 * kTurn
                          ? baseline_seconds_
                          : std::max(1.3 * kFinalTurn, 4 * baseline_seconds_);
  return setup_seconds_ + (turn * (kFinalists + 1) * kFinalRounds);
}

}  // namespace einforge::tune
