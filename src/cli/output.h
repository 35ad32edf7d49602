#pragma once

#include <filesystem>

#include "support/files.h"

namespace einforge::cli {

inline bool is_standard_output(const std::filesystem::path& path) { return path == "/dev/stdout"; }

/// Refuses, ahead of long work, a path that write_file() would. It changes nothing.
inline void check_writable(const std::filesystem::path& path) {
  // Opening and closing a pipe would end its reader.
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored)) return;
  const AtomicFile never_committed(path);
}

}  // namespace einforge::cli
