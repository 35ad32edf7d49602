#pragma once

#include <cstdint>
#include <limits>
#include <unordered_map>

#include "arith/affine.h"
#include "ir/traverse.h"

namespace einforge::arith {

/// Both ends are included. The limits of int64 stand for "unbounded".
struct Interval {
  static constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  int64_t lo = kMin, hi = kMax;
};

/// Simplifies index arithmetic and conditions on it, given the ranges of variables.
/// Values never change, floats are left alone, and no Check is dropped from an index.
/// An index variable that is not bound may have any value.
class Simplifier {
 public:
  /// From here on begin <= var < end. Bind outer variables first.
  void bind(const ir::Expr& var, const ir::Expr& begin, const ir::Expr& end);
  /// From here on var >= 0, as for a named size.
  void bind_size(const ir::Expr& var);

  ir::Expr operator()(const ir::Expr& e);
  ir::Exprs operator()(const ir::Exprs& list);

  /// Of a scalar index.
  Interval bounds(const ir::Expr& e);
  /// At most bounds(e).hi: it looks into minima and maxima, whose sides may cancel other terms.
  int64_t upper_bound(const ir::Expr& e) { return upper_bound(Affine::of((*this)(e)), 5); }
  /// False means "not shown", not "false".
  bool proves(const ir::Expr& condition);

 private:
  struct Binding {
    ir::Expr first, last;  ///< Null where there is no symbolic bound.
    Interval interval;
    int order;
  };

  ir::Expr simplify_node(const ir::Expr& e);
  ir::Expr simplify_division(const ir::Expr& e);
  ir::Expr simplify_comparison(const ir::Expr& e);
  ir::Expr simplify_extremum(const ir::Expr& e);
  Interval bounds_of_node(const ir::Expr& e);
  Interval bounds(const Affine& form);
  int64_t upper_bound(const Affine& form, int fuel);
  bool is_nonnegative(const Affine& form, int fuel = 6);
  void forget();

  std::unordered_map<ir::Expr, Binding> bindings_;
  ir::ExprMap simplified_;
  std::unordered_map<ir::Expr, Interval> intervals_;
  int bound_so_far_ = 0;
};

/// With nothing known about the variables.
ir::Expr simplify(const ir::Expr& e);

/// Also makes x of (x // c) * c + x % c, which is what a reshape comes to in a flat tensor.
/// Not for the ends of a range: they would no longer cancel to a short extent.
ir::Expr simplify_address(const ir::Expr& e);

}  // namespace einforge::arith
