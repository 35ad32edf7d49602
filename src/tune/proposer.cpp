#include "tune/proposer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/analysis.h"
#include "plan/planner.h"
#include "tune/fingerprint.h"
#include "tune/interrupt.h"

namespace einforge::tune {
namespace {

size_t hash_of(const std::string& text) { return std::hash<std::string>{}(text); }

/// How much likelier a change is to be made again, after it has given this ratio of times.
double verdict(double ratio) {
  if (ratio < 0.99) return 2;
  if (ratio < 1.03) return 0.6;
  return ratio < 1.25 ? 0.25 : 0.05;
}

}  // namespace

Candidate make_candidate(const graph::Graph& optimized, const Machine& machine,
                         const plan::Choices& choices) {
  graph::Graph graph = optimized;
  plan::Decisions decisions(choices);
  Candidate candidate{.plan = plan::to_json(plan::make_plan(graph, machine, decisions)),
                      .decisions = decisions.made()};
  for (const plan::Decision& decision : candidate.decisions) {
    if (decision.is_overridden) candidate.choices[decision.name] = decision.taken;
  }
  const graph::BufferSet prepared = graph::prepared_buffers(graph);
  std::erase_if(graph.stages,
                [&](const graph::Stage& stage) { return !prepared.contains(stage.outputs[0]); });
  candidate.packing = fingerprint(graph, graph.stages, Detail::Exact);
  return candidate;
}

Proposer::Proposer(CandidateMaker make, const Candidate& baseline,
                   const std::vector<plan::Choices>& seeds, std::optional<std::string> packing,
                   Part part)
    : make_(std::move(make)),
      seeds_(seeds.begin(), seeds.end()),
      packing_(std::move(packing)),
      part_(part),
      // A second search then tries other things than the first did.
      random_(hash_of(fmt::format("{}", seeds)) + part.index),
      seen_{hash_of(baseline.plan)} {}

std::optional<Candidate> Proposer::next(const std::vector<Candidate>& best, const Budget& budget) {
  constexpr int kAttempts = 400;
  while (!seeds_.empty()) {
    const plan::Choices seed = std::move(seeds_.front());
    seeds_.pop_front();
    if (auto candidate = try_choices(seed, {})) return candidate;
  }
  std::geometric_distribution<size_t> rank(0.45);
  std::geometric_distribution<int> further(0.75);
  for (int attempt = 0;
       attempt < kAttempts * part_.count && budget.seconds_left() > 0 && !is_interrupted();
       ++attempt) {
    const Candidate& parent = best[rank(random_) % best.size()];
    // Once the neighbours are known, look further afield.
    plan::Choices changes = changes_to(parent, 1 + further(random_) + (attempt / 25 / part_.count));
    // Gains on different stages add up.
    if (random_() % 8 == 0) changes = best[random_() % best.size()].choices;
    plan::Choices choices = changes;
    choices.insert(parent.choices.begin(), parent.choices.end());
    if (std::cmp_not_equal(hash_of(fmt::format("{}", choices)) % part_.count, part_.index))
      continue;
    auto candidate =
        try_choices(choices, {.changed = std::move(changes), .parent_time = parent.time});
    if (candidate) return candidate;
  }
  return std::nullopt;
}

std::optional<Candidate> Proposer::try_choices(const plan::Choices& choices, Candidate lineage) {
  if (!seen_.insert(hash_of(fmt::format("{}", choices))).second) return std::nullopt;
  std::optional<Candidate> candidate;
  try {
    candidate = make_(choices);
  } catch (const Error&) {
    candidate.reset();  // Some choices rule each other out.
  }
  if (!candidate || (packing_ && candidate->packing != *packing_) ||
      !seen_.insert(hash_of(candidate->plan)).second) {
    learn(lineage, kNever);
    return std::nullopt;
  }
  candidate->changed = std::move(lineage.changed);
  candidate->parent_time = lineage.parent_time;
  return candidate;
}

plan::Choices Proposer::changes_to(const Candidate& parent, int count) {
  std::vector<std::pair<const plan::Decision*, const plan::Option*>> moves;
  std::vector<double> weights;
  for (const plan::Decision& decision : parent.decisions) {
    const double stake = std::pow(decision.cycles + 1, 0.7) * credit(decision.name, {});
    const double spread = std::max(static_cast<double>(decision.others.size()) / 16, 1.0);
    for (size_t i = 0; i < decision.others.size(); ++i) {
      moves.emplace_back(&decision, &decision.others[i]);
      weights.push_back(stake * credit(decision.name, decision.others[i]) /
                        (1 + (static_cast<double>(i) / spread)));
    }
  }
  std::discrete_distribution<size_t> draw(weights.begin(), weights.end());
  plan::Choices changes;
  for (int i = 0; i < count && !moves.empty(); ++i) {
    const auto [decision, option] = moves[draw(random_)];
    changes[decision->name] = *option;
  }
  return changes;
}

double Proposer::credit(const std::string& name, const plan::Option& option) const {
  const auto found = credits_.find({name, option});
  return found == credits_.end() ? 1 : found->second;
}

void Proposer::learn(const Candidate& candidate, double ratio) {
  for (const auto& [name, option] : candidate.changed) {
    const double factor =
        std::pow(verdict(ratio), 1 / static_cast<double>(candidate.changed.size()));
    credits_[{name, option}] = std::clamp(credit(name, option) * factor, 1e-3, 4.0);
    const double mild = factor > 1 ? factor : 0.95;
    credits_[{name, {}}] = std::clamp(credit(name, {}) * mild, 0.3, 3.0);
  }
}

}  // namespace einforge::tune
