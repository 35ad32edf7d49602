#pragma once

// Plans that no model would make, and the model's plans for machines that do not exist.

#include <optional>
#include <random>

#include "graph/graph.h"
#include "plan/plan.h"

namespace einforge::testing_plans {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  /// From 0 to count - 1.
  int below(size_t count) { return static_cast<int>(engine_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  int among(const std::vector<int>& options) { return options[below(options.size())]; }

 private:
  std::mt19937_64 engine_;
};

/// A plan for the optimised `graph` that the emitter accepts, which starts with `first`.
plan::Plan random_plan(graph::Graph graph, Dice& dice,
                       const std::optional<plan::Rewrite>& first = {});

}  // namespace einforge::testing_plans
