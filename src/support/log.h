#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "einforge/error.h"

namespace einforge {

/// Tells the user about something that einforge worked around.
void warn(std::string_view message);

/// Shown under EINFORGE_LOGLEVEL=info, such as what the cache did.
void inform(std::string_view message);

/// Written whatever the level, and at once, so that it survives a crash.
void log_line(std::string_view message);

/// Opens EINFORGE_LOGDEST, so that a bad one is refused before any work starts.
void open_log();

/// While it lives, this thread's warnings come here instead of to stderr: Python reports them in
/// its own way. EINFORGE_LOGDEST, if set, still gets them.
class EINFORGE_API WarningCollector {
 public:
  WarningCollector();
  WarningCollector(const WarningCollector&) = delete;
  WarningCollector& operator=(const WarningCollector&) = delete;
  ~WarningCollector();

  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::vector<std::string> warnings_;
  std::vector<std::string>* outer_;
};

/// Reports how long its scope took, under EINFORGE_JIT_VERBOSE.
class PassTimer {
 public:
  explicit PassTimer(std::string_view pass) : pass_(pass) {}
  PassTimer(const PassTimer&) = delete;
  PassTimer& operator=(const PassTimer&) = delete;
  ~PassTimer();

 private:
  std::string_view pass_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Whether EINFORGE_JIT_VERBOSE is 2 or more, which asks for the IR after each pass too.
bool dumps_enabled();
void dump(std::string_view title, std::string_view text);

}  // namespace einforge
