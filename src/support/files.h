#pragma once

// Every failure here is an Error that names the file and the system's reason.

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace einforge {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  /// Returns how many bytes it read, which is fewer only at the end of the file.
  size_t read(std::span<char> into);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
};

/// Refuses a file of more than `most` bytes.
std::string read_file(const std::filesystem::path& path, size_t most);

/// Replaces a file all at once, on commit(). Until then, and if the process dies first, readers
/// see the old one. A device or a pipe, which cannot be replaced, is written to directly.
class AtomicFile {
 public:
  /// How the names of files that are not yet committed end.
  static constexpr std::string_view kPartialExtension = ".partial";

  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  /// Waits for the disk, so that a power cut after commit() cannot leave an empty file.
  void sync();
  void commit();

 private:
  [[noreturn]] void refuse(int error) const;

  std::filesystem::path path_;
  std::filesystem::path target_;   ///< With symbolic links followed.
  std::filesystem::path partial_;  ///< Empty when there is nothing to rename.
  std::unique_ptr<std::FILE, CloseFile> file_;
};

/// Replaces a file all at once, and waits for the disk.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// For a file that need not outlive a power cut.
void write_scratch_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace einforge
