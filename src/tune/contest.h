#pragma once

// The search for one Unit's plan, or for the decisions of one schedule.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "tune/budget.h"
#include "tune/lab.h"
#include "tune/proposer.h"

namespace einforge::tune {

/// A machine's speed drifts by more than most gains. So a candidate is only ever compared with
/// another that ran just before it, and times are kept as parts of the baseline's.
class Contest {
 public:
  struct Rules {
    CandidateMaker make_candidate;
    std::function<std::unique_ptr<Rig>(const std::string& baseline)> make_rig;
    int threads = 1;  ///< That build candidates.
    double run_timeout = kNever;
    bool keeps_packing = false;  ///< Whether candidates must share the baseline's constants.
    Isolation isolation = Isolation::Sandbox;
  };

  /// The baseline is the plan that `start` gives.
  Contest(const plan::Choices& start, Rules rules);

  /// Says why the baseline cannot be measured, if it cannot.
  std::optional<std::string> time_baseline(const Budget& budget);

  /// Call it after time_baseline(). `on_trial` is called after each measured candidate.
  void run(const std::vector<plan::Choices>& seeds, Part candidates, Budget& budget,
           const std::function<void()>& on_trial);

  /// The baseline, or a candidate that has beaten it and whose output is right.
  [[nodiscard]] const Candidate& leader() const { return best_.front(); }
  [[nodiscard]] double baseline_seconds() const { return baseline_seconds_; }
  [[nodiscard]] int64_t duplicates() const { return duplicates_; }
  [[nodiscard]] int64_t failures() const { return failures_; }
  [[nodiscard]] int64_t peak_bytes() const { return lab_.peak_bytes(); }

 private:
  std::vector<Candidate> next_batch(Proposer& proposer, const Budget& budget);
  bool judge(Candidate candidate, Proposer& proposer, const Budget& budget);
  std::optional<double> duel(const Candidate& challenger, const Budget& budget);
  void hold_final(const Budget& budget);

  std::optional<double> time(const Candidate& candidate, double turn, const Budget& budget);
  bool is_right(const Candidate& candidate, const Budget& budget);
  void count_failure(const Candidate& candidate, const std::string& reason, const Budget& budget);
  [[nodiscard]] double patience(const Budget& budget) const;
  [[nodiscard]] double seconds_for_final() const;

  Rules rules_;
  Candidate baseline_;
  Lab lab_;
  std::vector<Candidate> best_;  ///< The leader, and then the runners-up by their times.
  std::unordered_set<size_t> codes_;
  double setup_seconds_ = 0;  ///< To start the Lab, and build and run the baseline.
  double baseline_seconds_ = 0;
  double leader_seconds_ = kNever;  ///< As last measured.
  int64_t duplicates_ = 0;
  int64_t failures_ = 0;
};

}  // namespace einforge::tune
