#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "ir/expr.h"

namespace einforge::arith {

/// first <= value <= last, as index expressions. An end is null where it is unbounded.
struct Range {
  ir::Expr first, last;

  static Range from(const ir::Expr& begin, const ir::Expr& end) { return {begin, end - 1}; }
  [[nodiscard]] bool is_bounded() const { return first && last; }
  /// Not positive for an empty range.
  [[nodiscard]] ir::Expr extent() const { return last - first + 1; }
};

using Box = std::unordered_map<ir::Expr, Range>;

/// Covers the values of `e` as the variables of `box` move; everything else stands still.
/// A smaller box never gives a larger range, which lets tiles nest.
Range range_of(const ir::Expr& e, const Box& box);

/// Every value that `e % modulus` can take, if they are few.
std::optional<std::set<int64_t>> residues(const ir::Expr& e, int64_t modulus);

}  // namespace einforge::arith
