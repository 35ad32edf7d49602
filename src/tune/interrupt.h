#pragma once

namespace einforge::tune {

/// While one lives, Ctrl-C only sets a flag, unless the process ignores it anyway.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();
};

/// Whether Ctrl-C came since the oldest living guard was made.
bool is_interrupted();

}  // namespace einforge::tune
