#pragma once

// A program as the parts that are tuned, and remembered, one by one.

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "plan/choices.h"
#include "support/machine.h"

namespace einforge::tune {

/// A fusion group of the model's plan, or a whole program, as a Graph that can run by itself.
struct Unit {
  graph::Graph graph;
  std::string key, family, summary;  ///< As in Record.
  double points = 0;
  double cycles = 0;  ///< The model's estimate, for all its places.
  /// For each place where the program has such a group, its stages. `graph` is the first.
  std::vector<std::vector<std::string>> places;

  /// In records, stages are numbered rather than named.
  [[nodiscard]] plan::Choices numbered(const plan::Choices& named) const;
  [[nodiscard]] plan::Choices named(const plan::Choices& numbered, size_t place = 0) const;
};

struct Division {
  std::vector<Unit> groups;  ///< The costliest first.
  /// For a program of several groups, since only a search of the whole can move their borders.
  std::optional<Unit> whole;

  /// The groups, and the whole.
  [[nodiscard]] std::vector<const Unit*> units() const;
};

Division divide(const graph::Graph& optimized, const Machine& machine);

}  // namespace einforge::tune
