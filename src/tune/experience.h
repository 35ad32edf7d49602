#pragma once

// What the records say about a program's units.

#include <map>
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

  /// Whether nothing was added, and there is no file that can be read.
  [[nodiscard]] bool is_blank() const { return !records_ && added_.empty(); }

  /// Records from elsewhere, which come before the file's. Those of other machines are dropped.
  void add(std::vector<Record> records);

  /// The best one of each unit that has any.
  std::vector<Record> records_for(const Division& division);

  /// With numbered stages.
  std::optional<plan::Choices> choices_for(const Unit& unit);

  /// For a program, with its names for stages: the whole's record, or else those of its groups.
  std::optional<plan::Choices> choices_for(const Division& division);

  /// What worked for it, and then for similar units on any machine, with its names for stages.
  std::vector<plan::Choices> seeds_for(const Unit& unit);

  /// `record`, with the rest filled in from the unit.
  [[nodiscard]] Record completed(const Unit& unit, Record record) const;
  void store(const std::vector<Record>& records, Overwrite overwrite);
  /// Stores the best that was added for each of these units.
  void keep(const Division& division, Overwrite overwrite);

 private:
  template <class Action>
  void guarded(const Action& action);
  std::optional<Record> record_for(const Unit& unit);

  std::string machine_;
  std::map<std::string, std::vector<Record>> added_;  ///< By group, with the best first.
  std::optional<std::filesystem::path> path_;
  std::optional<Records> records_;
};

/// The plan that recorded choices give. Groups that were tuned apart may not go together.
std::optional<std::string> plan_that_fits(const graph::Graph& optimized, const Machine& machine,
                                          const plan::Choices& choices);

}  // namespace einforge::tune
