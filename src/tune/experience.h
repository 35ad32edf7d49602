#pragma once

// What the records say about a program's units.

#include <optional>
#include <string>
#include <vector>

#include "tune/records.h"
#include "tune/units.h"

namespace einforge::tune {

/// The user's records, for one machine. They only ever help, so trouble with them is a warning.
class Experience {
 public:
  explicit Experience(const Machine& machine);

  /// Whether there is no file, or none that can be read.
  [[nodiscard]] bool is_blank() const { return !records_; }

  /// With numbered stages.
  std::optional<plan::Choices> choices_for(const Unit& unit);

  /// For a program, with its names for stages: the whole's record, or else those of its groups.
  std::optional<plan::Choices> choices_for(const Division& division);

  /// What worked for it, and then for similar units on any machine, with its names for stages.
  std::vector<plan::Choices> seeds_for(const Unit& unit);

  /// Fills in the rest of `record` from the unit.
  void store(const Unit& unit, Record record, Overwrite overwrite);

 private:
  template <class Action>
  void guarded(const Action& action);

  std::string machine_;
  std::optional<std::filesystem::path> path_;
  std::optional<Records> records_;
};

/// The plan that recorded choices give. Groups that were tuned apart may not go together.
std::optional<std::string> plan_that_fits(const graph::Graph& optimized, const Machine& machine,
                                          const plan::Choices& choices);

}  // namespace einforge::tune
