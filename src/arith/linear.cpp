#include "arith/linear.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "support/integer.h"

namespace einforge::arith {
namespace {

/// x * a + y * b
std::optional<int64_t> dot(int64_t x, int64_t a, int64_t y, int64_t b) {
  int64_t first = 0;
  int64_t second = 0;
  int64_t sum = 0;
  if (__builtin_mul_overflow(x, a, &first) || __builtin_mul_overflow(y, b, &second) ||
      __builtin_add_overflow(first, second, &sum) || sum > kLargestCoefficient ||
      sum < -kLargestCoefficient) {
    return std::nullopt;
  }
  return sum;
}

int64_t common_factor(const Linear& row) {
  int64_t factor = 0;
  for (const Linear::Term& term : row.terms) factor = std::gcd(factor, term.scale);
  return factor;
}

/// Tightens each row to the integers, and drops the redundant ones. False on a contradiction.
bool normalize(Inequalities& rows) {
  for (Linear& row : rows) {
    const int64_t factor = common_factor(row);
    if (factor == 0 && row.offset < 0) return false;
    if (factor <= 1) continue;
    for (Linear::Term& term : row.terms) term.scale /= factor;
    row.offset = floor_div(row.offset, factor);
  }
  std::erase_if(rows, [](const Linear& row) { return row.terms.empty(); });
  std::ranges::sort(rows, {}, [](const Linear& row) { return std::tie(row.terms, row.offset); });
  rows.erase(std::ranges::unique(rows, {}, &Linear::terms).begin(), rows.end());
  return true;
}

/// The variable that is cheapest to eliminate. Those with unit scales go first, being exact.
std::optional<int> choose_variable(const Inequalities& rows, const std::vector<bool>& kept) {
  struct Use {
    int64_t lower = 0, upper = 0;
    bool scaled_lower = false, scaled_upper = false;
  };
  std::map<int, Use> uses;
  for (const Linear& row : rows) {
    for (const auto& [variable, scale] : row.terms) {
      if (std::cmp_less(variable, kept.size()) && kept[variable]) continue;
      Use& use = uses[variable];
      ++(scale > 0 ? use.lower : use.upper);
      use.scaled_lower |= scale > 1;
      use.scaled_upper |= scale < -1;
    }
  }
  if (uses.empty()) return std::nullopt;
  return std::ranges::min_element(uses, {},
                                  [](const auto& entry) {
                                    const Use& use = entry.second;
                                    return std::pair(
                                        use.scaled_lower && use.scaled_upper,
                                        (use.lower * use.upper) - use.lower - use.upper);
                                  })
      ->first;
}

/// Pugh's dark shadow: an integer lies between the two bounds wherever row >= (a - 1) * (b - 1).
bool leaves_no_gap(const Linear& row, int64_t a, int64_t b) {
  if (a == 1 || b == 1) return true;
  const std::optional<int64_t> dark = dot(1, row.offset, 1 - a, b - 1);
  if (!dark) return false;
  const int64_t factor = common_factor(row);
  if (factor == 0) return *dark >= 0 || row.offset < 0;
  return floor_div(*dark, factor) == floor_div(row.offset, factor);
}

/// Replaces the rows that bound `variable` by their consequences, and returns those rows.
Inequalities eliminate(Projection& system, int variable, Effort& effort) {
  Inequalities bounds;
  Inequalities rest;
  for (Linear& row : system.rows) {
    (row.scale_of(variable) != 0 ? bounds : rest).push_back(std::move(row));
  }
  for (const Linear& lower : bounds) {
    const int64_t a = lower.scale_of(variable);
    if (a < 0) continue;
    if (!effort.spend(bounds.size())) {
      system.is_exact = false;
      break;
    }
    for (const Linear& upper : bounds) {
      const int64_t b = -upper.scale_of(variable);
      if (b < 0) continue;
      std::optional<Linear> row = combine(b, lower, a, upper);
      system.is_exact &= row && leaves_no_gap(*row, a, b);
      if (row) rest.push_back(std::move(*row));
    }
  }
  system.rows = std::move(rest);
  system.is_empty = !normalize(system.rows);
  return bounds;
}

/// Gives each variable a value within its bounds, the last one eliminated first.
class PointFinder {
 public:
  explicit PointFinder(Effort& effort) : effort_(effort) {}

  void add_level(int variable, Inequalities bounds) {
    levels_.emplace_back(variable, std::move(bounds));
  }

  Search run() {
    if (assign(levels_.size())) return {point_};
    return {.is_complete = is_complete_};
  }

 private:
  static constexpr int kMostTries = 4096;

  bool assign(size_t count) {
    if (count == 0) return true;
    const auto& [variable, bounds] = levels_[count - 1];
    std::optional<int64_t> lo;
    std::optional<int64_t> hi;
    point_[variable] = 0;
    for (const Linear& row : bounds) {
      const std::optional<int64_t> rest = value_at(row, point_);
      if (!rest) return give_up();
      if (const int64_t scale = row.scale_of(variable); scale > 0) {
        lo = std::max(lo.value_or(-kLargestCoefficient), ceil_div(-*rest, scale));
      } else {
        hi = std::min(hi.value_or(kLargestCoefficient), floor_div(*rest, -scale));
      }
    }
    const int64_t step = lo ? 1 : -1;
    for (int64_t value = lo.value_or(hi.value_or(0)); !hi || value <= *hi; value += step) {
      if (++tries_ > kMostTries || !effort_.spend(bounds.size())) return give_up();
      point_[variable] = value;
      if (assign(count - 1)) return true;
    }
    return false;
  }

  bool give_up() {
    is_complete_ = false;
    return false;
  }

  Effort& effort_;
  std::vector<std::pair<int, Inequalities>> levels_;
  Point point_;
  int tries_ = 0;
  bool is_complete_ = true;
};

}  // namespace

int64_t Linear::scale_of(int variable) const {
  const auto found = std::ranges::find(terms, variable, &Term::variable);
  return found == terms.end() ? 0 : found->scale;
}

std::optional<Linear> combine(int64_t x, const Linear& a, int64_t y, const Linear& b) {
  const std::optional<int64_t> offset = dot(x, a.offset, y, b.offset);
  if (!offset) return std::nullopt;
  Linear sum{.offset = *offset};
  auto left = a.terms.begin();
  auto right = b.terms.begin();
  while (left != a.terms.end() || right != b.terms.end()) {
    const bool left_first =
        right == b.terms.end() || (left != a.terms.end() && left->variable < right->variable);
    const int variable = left_first ? left->variable : right->variable;
    const int64_t in_a = left != a.terms.end() && left->variable == variable ? (left++)->scale : 0;
    const std::optional<int64_t> scale = dot(x, in_a, y, left_first ? 0 : (right++)->scale);
    if (!scale) return std::nullopt;
    if (*scale != 0) sum.terms.push_back({variable, *scale});
  }
  return sum;
}

Projection project(Inequalities rows, const std::vector<bool>& kept, Effort& effort) {
  Projection system{.is_empty = !normalize(rows), .rows = std::move(rows)};
  while (!system.is_empty) {
    const std::optional<int> variable = choose_variable(system.rows, kept);
    if (!variable) break;
    if (!effort.spend(system.rows.size())) return {.is_exact = false};
    eliminate(system, *variable, effort);
  }
  return system;
}

Search find_point(Inequalities rows, Effort& effort) {
  Point pending;
  for (const Linear& row : rows) {
    for (const Linear::Term& term : row.terms) pending[term.variable] = 0;
  }
  Projection system{.is_empty = !normalize(rows), .rows = std::move(rows)};
  PointFinder finder(effort);
  while (!system.is_empty && !pending.empty()) {
    if (!effort.spend(system.rows.size())) return {.is_complete = false};
    const int variable = choose_variable(system.rows, {}).value_or(pending.begin()->first);
    pending.erase(variable);
    finder.add_level(variable, eliminate(system, variable, effort));
  }
  return system.is_empty ? Search{} : finder.run();
}

std::optional<int64_t> value_at(const Linear& form, const Point& point) {
  std::optional<int64_t> sum = form.offset;
  for (const auto& [variable, scale] : form.terms) {
    const auto value = point.find(variable);
    if (!sum || value == point.end()) return std::nullopt;
    sum = dot(1, *sum, scale, value->second);
  }
  return sum;
}

}  // namespace einforge::arith
