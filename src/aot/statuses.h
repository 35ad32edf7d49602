#pragma once

// What the functions of an exported library return. The first few are promised in its header.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace einforge::aot {

enum Status : uint8_t {
  kOk,
  kUnsupportedCpu,
  kBadSize,
  kBadPointer,
  kOverlap,
  kSmallWorkspace,
  kBadThreads,
  kBadOutput,
};

inline constexpr auto kStatusNames =
    std::to_array<std::string_view>({"OK", "UNSUPPORTED_CPU", "BAD_SIZE", "BAD_POINTER", "OVERLAP",
                                     "SMALL_WORKSPACE", "BAD_THREADS", "BAD_OUTPUT"});

/// From here on, each status is a requirement or a check of one program.
inline constexpr int64_t kFirstProgramStatus = 100;

inline constexpr int64_t kMostWorkers = 1024;

/// Numbers a program's own failures.
class ProgramStatuses {
 public:
  int64_t of(const std::string& message) {
    size_t position = 0;
    while (position < messages_.size() && messages_[position] != message) ++position;
    if (position == messages_.size()) messages_.push_back(message);
    return kFirstProgramStatus + static_cast<int64_t>(position);
  }

  [[nodiscard]] const std::vector<std::string>& messages() const { return messages_; }

 private:
  std::vector<std::string> messages_;
};

}  // namespace einforge::aot
