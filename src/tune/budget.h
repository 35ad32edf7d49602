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
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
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
