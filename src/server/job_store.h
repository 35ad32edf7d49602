#pragma once

// The jobs file. What it has accepted is on the disk, and survives a power cut.

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "server/job.h"
#include "tune/database.h"

namespace einforge::server {

/// One thread at a time may use it. A failure is a tune::StorageError, and changes nothing.
class JobStore {
 public:
  explicit JobStore(const std::filesystem::path& path);

  /// Returns its id.
  int64_t add(const Job& job);
  void update(const Job& job);

  [[nodiscard]] std::optional<Job> find(int64_t id) const;
  [[nodiscard]] std::optional<Job> latest_for(const Json& subject) const;
  /// Ids below `before`, the highest first. `most` may be -1, for no limit.
  [[nodiscard]] std::vector<int64_t> ids(std::optional<State> state, int64_t before,
                                         int64_t most) const;
  [[nodiscard]] int64_t count(State state) const;

 private:
  [[nodiscard]] std::optional<Job> select(
      const std::string& clauses, std::initializer_list<tune::Database::Value> values) const;

  tune::Database database_;
};

}  // namespace einforge::server
