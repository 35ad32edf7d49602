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

  /// What worked for it and for similar units, on any machine, with the unit's names for stages.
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

}  // namespace einforge::tune
