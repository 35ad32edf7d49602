#pragma once

#include <chrono>
#include <string_view>

namespace einforge {

/// Tells the user about something that einforge worked around.
void warn(std::string_view message);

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
