#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <limits>

namespace einforge::tune {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

class Stopwatch {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(now() - start_).count();
  }

  /// This thread's stopwatches all stand still while `wait` runs.
  template <class Wait>
  static void pause(const Wait& wait) {
    const Clock::time_point before = Clock::now();
    wait();
    paused_ += Clock::now() - before;
  }

 private:
  static Clock::time_point now() { return Clock::now() - paused_; }

  static inline thread_local Clock::duration paused_{};
  Clock::time_point start_ = now();
};

/// One of `count` searches that divide some work among them.
struct Part {
  int index = 0;
  int count = 1;
};

/// Time and trials to spend. Either may be kNever.
class Budget {
 public:
  Budget(double seconds, double trials) : seconds_(seconds), trials_(trials) {}

  /// A part of what is left. What is spent from it is spent from this too.
  [[nodiscard]] Budget share(double part) {
    Budget child(seconds_left() * part, std::ceil(trials_left() * part));
    child.parent_ = this;
    return child;
  }

  void spend_trial() {
    for (Budget* each = this; each != nullptr; each = each->parent_) ++each->spent_;
  }

  [[nodiscard]] double seconds_left() const { return std::max(seconds_ - elapsed(), 0.0); }
  [[nodiscard]] double trials_left() const { return trials_ - static_cast<double>(spent_); }
  [[nodiscard]] double elapsed() const { return watch_.seconds(); }
  [[nodiscard]] int64_t trials() const { return spent_; }
  [[nodiscard]] double fraction() const {
    return std::min(std::max(elapsed() / seconds_, static_cast<double>(spent_) / trials_), 1.0);
  }

 private:
  Stopwatch watch_;
  double seconds_, trials_;
  int64_t spent_ = 0;
  Budget* parent_ = nullptr;
};

}  // namespace einforge::tune
