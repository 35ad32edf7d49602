#pragma once

#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace einforge::frontend {

/// How large the index expressions of one statement can get.
class IndexRanges {
 public:
  /// Index arithmetic stays below this, which leaves the compiler room to add offsets.
  static constexpr int64_t kLimit = int64_t{1} << 61;

  /// Bounds on an absolute value. Neither is below 1, so a product is as large as its factors.
  struct Magnitude {
    double sampled = 1;  ///< With every named size at its sample.
    double worst = 1;    ///< With every named size at kMaxExtent.
  };

  explicit IndexRanges(const std::vector<graph::Size>& sizes);
  void add_axis(const graph::Axis& axis);

  Magnitude magnitude(const ir::Expr& e);
  bool fits_int32(const ir::Expr& e);
  bool is_nonnegative(const ir::Expr& e);
  /// Leaves alone an index that loads.
  ir::Expr simplified(const ir::Expr& e);
  [[nodiscard]] bool is_size(const ir::Expr& e) const;
  /// Whether `e` is index arithmetic on named sizes and constants alone.
  [[nodiscard]] bool is_known_at_call(const ir::Expr& e) const;

  /// Adds what the named sizes must satisfy for `e` to stay below kLimit.
  void require_no_overflow(const ir::Expr& e, std::vector<graph::Requirement>& requirements);

 private:
  /// As magnitude(), but an expression of the named sizes.
  ir::Expr bound(const ir::Expr& e, std::vector<graph::Requirement>& requirements);

  arith::Simplifier facts_;
  std::unordered_map<ir::Expr, graph::Axis> axes_;
  std::unordered_map<ir::Expr, Magnitude> magnitudes_;
  ir::ExprMap bounds_;
};

}  // namespace einforge::frontend
