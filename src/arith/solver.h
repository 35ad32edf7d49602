#pragma once

// Decides whether conditions on integers can hold together, with bounded effort.

#include <cstdint>
#include <optional>
#include <unordered_set>

#include "arith/linear.h"
#include "arith/simplify.h"

namespace einforge::arith {

/// Index variables other than the sizes may take any value, and so may loaded elements.
class Solver {
 public:
  struct Solution {
    /// A condition on the sizes under which the conditions can hold together.
    ir::Expr when;
    bool is_complete = true;  ///< They cannot hold anywhere else.
    /// A value of the watched expression in a solution, if one is known that needs no size.
    std::optional<int64_t> example;
  };

  /// `sizes` are variables that are at least 0. All questions share `effort`.
  Solver(const std::unordered_set<ir::Expr>& sizes, Simplifier& facts, Effort& effort)
      : sizes_(sizes), facts_(facts), effort_(effort) {}

  /// False means "not shown".
  bool refutes(const ir::Exprs& conditions);
  Solution solve(const ir::Exprs& conditions, const ir::Expr& watched);

 private:
  const std::unordered_set<ir::Expr>& sizes_;
  Simplifier& facts_;
  Effort& effort_;
};

}  // namespace einforge::arith
