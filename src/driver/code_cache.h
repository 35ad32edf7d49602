#pragma once

// Object code on disk, shared by any number of processes without locks. An entry appears all at
// once and carries a checksum, so a reader gets a whole, right one or none.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"
#include "support/machine.h"

namespace einforge::driver {

class CodeCache {
 public:
  /// Keeps its entries in a subfolder of `root`.
  explicit CodeCache(const std::filesystem::path& root) : folder_(root / "code") {}

  /// A hash of everything that the object code depends on.
  static std::string key(const std::vector<ir::Function>& functions, const Machine& machine);

  /// None if the entry is missing or damaged.
  [[nodiscard]] std::optional<std::string> load(const std::string& key) const;

  /// Where it cannot write it only warns, once for each folder. Past EINFORGE_CACHE_MB, the entries
  /// that were used longest ago go.
  void store(const std::string& key, std::string_view object) const;

  /// Keeps a program's text in a file, for debuggers to list. Returns its absolute path.
  [[nodiscard]] std::filesystem::path store_text(std::string_view text) const;

  /// Removes the entries and what killed writers left, but no other file. Returns how many.
  [[nodiscard]] int64_t clear() const;

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  void write(const std::filesystem::path& path, std::string_view head, std::string_view body) const;
  void make_room(int64_t added_bytes) const;
  /// With what killed writers left, but no other file.
  [[nodiscard]] std::vector<std::filesystem::directory_entry> entries() const;

  std::filesystem::path folder_;
};

}  // namespace einforge::driver
