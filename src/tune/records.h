#pragma once

// What the tuner has learned, in an SQLite file that any number of processes may share.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plan/choices.h"
#include "tune/database.h"

namespace einforge::tune {

/// The best known way to compute one fusion group on one kind of machine.
struct Record {
  std::string group;    ///< A hash of the group, whatever its tensors and axes are called.
  std::string machine;  ///< With `group`, the key.
  std::string family;   ///< The same hash without the extents, which similar groups share.
  std::string summary;  ///< The group, for people.
  double points = 0;    ///< Its work, by which the nearest of a family is found.
  plan::Choices choices;
  double seconds = 0;        ///< For one run with these choices.
  double model_seconds = 0;  ///< With the model's own plan, measured in turns with it.
  int64_t trials = 0;
  int64_t time = 0;  ///< When it was made, in seconds since 1970.

  friend bool operator==(const Record&, const Record&) = default;
};

enum class Overwrite : uint8_t { Never, IfFaster, Always };

class Records {
 public:
  using Mode = Database::Mode;

  /// records.sqlite in the cache folder. None for a user with no home.
  static std::optional<std::filesystem::path> default_path();

  Records(const std::filesystem::path& path, Mode mode);

  [[nodiscard]] std::optional<Record> find(const std::string& group,
                                           const std::string& machine) const;

  /// Up to `most` of a family: those of `machine` first, and then by how near their points are,
  /// as a ratio.
  [[nodiscard]] std::vector<Record> similar(const std::string& family, const std::string& machine,
                                            double points, int most) const;

  /// In the order of their keys. `most` may be -1, for no limit.
  [[nodiscard]] std::vector<Record> all(int64_t skipped = 0, int64_t most = -1) const;

  /// Stores all of them or none. Returns how many were added or replaced.
  int64_t store(const std::vector<Record>& records, Overwrite overwrite);

 private:
  Mode mode_;
  Database database_;
};

}  // namespace einforge::tune
