#pragma once

// What the tuner has learned, in an SQLite file that any number of processes may share.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/choices.h"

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

/// A file that is damaged, is not a records file, or has a newer format is an Error that names it,
/// and is left untouched.
class Records {
 public:
  enum class Mode : uint8_t {
    Read,   ///< Creates and changes nothing. A missing file has no records.
    Write,  ///< Creates the file and its folder if they are missing.
  };

  /// records.sqlite in the cache folder. None for a user with no home.
  static std::optional<std::filesystem::path> default_path();

  Records(const std::filesystem::path& path, Mode mode);
  Records(Records&&) noexcept;
  Records& operator=(Records&&) noexcept;
  ~Records();

  [[nodiscard]] std::optional<Record> find(const std::string& group,
                                           const std::string& machine) const;

  /// Up to `most` of a family: those of `machine` first, and then by how near their points are,
  /// as a ratio.
  [[nodiscard]] std::vector<Record> similar(const std::string& family, const std::string& machine,
                                            double points, int most) const;

  [[nodiscard]] std::vector<Record> all() const;

  /// Stores all of them or none. Returns how many were added or replaced.
  int64_t store(const std::vector<Record>& records, Overwrite overwrite);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether a file that starts with these bytes is one of SQLite's.
bool has_sqlite_mark(std::string_view bytes);

}  // namespace einforge::tune
