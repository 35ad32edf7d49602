#pragma once

// Systems of linear inequalities over the integers, by Fourier-Motzkin elimination.

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace einforge::arith {

/// offset + the sum of scale * variable.
struct Linear {
  struct Term {
    int variable;
    int64_t scale;

    friend auto operator<=>(const Term&, const Term&) = default;
  };
  std::vector<Term> terms;  ///< In order of variable; no scale is 0.
  int64_t offset = 0;

  [[nodiscard]] int64_t scale_of(int variable) const;
};

/// No scale or offset is larger than this, so a small constant can be added to one unchecked.
inline constexpr int64_t kLargestCoefficient = int64_t{1} << 62;

/// x * a + y * b, unless a coefficient would be too large.
std::optional<Linear> combine(int64_t x, const Linear& a, int64_t y, const Linear& b);

/// Each is at least 0.
using Inequalities = std::vector<Linear>;

/// A budget of work, in rows made or read. Once it is spent, answers are "unknown".
class Effort {
 public:
  explicit Effort(int64_t steps) : left_(steps) {}

  /// False if the budget does not cover it.
  bool spend(size_t steps) { return (left_ -= static_cast<int64_t>(steps)) >= 0; }
  [[nodiscard]] int64_t left() const { return left_; }

 private:
  int64_t left_;
};

struct Projection {
  bool is_empty = false;  ///< The system has no solution.
  /// Every solution satisfies `rows`. If exact, every solution of `rows` also extends to one.
  bool is_exact = true;
  Inequalities rows;
};

/// Eliminates every variable v but those for which `kept[v]` is there and true.
Projection project(Inequalities rows, const std::vector<bool>& kept, Effort& effort);

using Point = std::map<int, int64_t>;

struct Search {
  std::optional<Point> point;
  bool is_complete = true;  ///< Without a point: there is none.
};

Search find_point(Inequalities rows, Effort& effort);

/// Nothing if the point lacks a variable, or the value is too large.
std::optional<int64_t> value_at(const Linear& form, const Point& point);

}  // namespace einforge::arith
