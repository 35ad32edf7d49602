#pragma once

// What to try next.

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"
#include "plan/decisions.h"
#include "support/machine.h"
#include "tune/budget.h"

namespace einforge::tune {

struct Candidate {
  plan::Choices choices;  ///< Only those that differ from the model's.
  std::string plan;       ///< As JSON.
  std::vector<plan::Decision> decisions;
  std::string packing;    ///< A hash of what it derives from the constants.
  double time = 1;        ///< As a part of the baseline's.
  plan::Choices changed;  ///< From its parent.
  double parent_time = 1;
};

/// Throws an Error if the choices lead to no plan.
Candidate make_candidate(const graph::Graph& optimized, const Machine& machine,
                         const plan::Choices& choices);

/// As make_candidate(), for one program.
using CandidateMaker = std::function<Candidate(const plan::Choices&)>;

/// Changes a few decisions of a good candidate. It favours the stages that cost most, the options
/// that the model ranks highest, and the changes that have paid so far.
class Proposer {
 public:
  /// The `seeds` come first. With a `packing`, all candidates have it. Proposers of other
  /// parts give other candidates, the seeds aside.
  Proposer(CandidateMaker make, const Candidate& baseline, const std::vector<plan::Choices>& seeds,
           std::optional<std::string> packing, Part part = {});

  /// A plan that it has not given before, unless it finds none. `best` has the fastest first.
  std::optional<Candidate> next(const std::vector<Candidate>& best, const Budget& budget);

  /// `ratio` is its time over its parent's. One that was refused or changed nothing has kNever.
  void learn(const Candidate& candidate, double ratio);

 private:
  std::optional<Candidate> try_choices(const plan::Choices& choices, Candidate lineage);
  plan::Choices changes_to(const Candidate& parent, int count);
  [[nodiscard]] double credit(const std::string& name, const plan::Option& option) const;

  CandidateMaker make_;
  std::deque<plan::Choices> seeds_;
  std::optional<std::string> packing_;
  Part part_;
  std::mt19937_64 random_;
  std::unordered_set<size_t> seen_;  ///< Hashes of choices, and of plans.
  /// By decision and option. The empty option stands for the decision as a whole.
  std::map<std::pair<std::string, plan::Option>, double> credits_;
};

}  // namespace einforge::tune
