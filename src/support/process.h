#pragma once

// Other programs, such as the system's compiler and linker. No shell is involved.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace einforge {

/// The first of `names` that is on the PATH. A name with a slash is a path.
std::optional<std::filesystem::path> find_program(const std::vector<std::string>& names);

struct Finished {
  int status = 0;      ///< 128 plus the signal, for a program that was killed.
  std::string output;  ///< Its standard output and standard error.
};

/// Runs `command`, whose first word is a path, and waits for it. Throws if it cannot start.
Finished run_program(const std::vector<std::string>& command);

/// A new folder that only its owner can use. It goes, with its contents, when this does.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace einforge
