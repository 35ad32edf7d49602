#pragma once

// Cutting a range into register tiles: full ones in a loop, and then the tail.

#include <functional>

#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/stmt.h"

namespace einforge::plan {

/// `active` points from `first`, in code that is written for `capacity` of them.
struct Piece {
  ir::Expr first;
  int64_t capacity = 1;
  ir::Expr active;

  [[nodiscard]] arith::Range range() const { return {first, first + active - 1}; }
};

/// What to do with a tail whose length is not known when compiling.
enum class Tail : uint8_t {
  Masked,   ///< A loop of single vectors, each with some lanes active.
  Halving,  ///< At most one piece of each power of two.
  Singles,  ///< A loop of single points.
};

using PieceFn = std::function<ir::Stmt(const Piece&)>;

/// Covers `range` with pieces of `step` points. A tail of a known length gets its own exact code.
ir::Stmt cover(const std::string& name, const arith::Range& range, int64_t step, Tail tail,
               int lanes, arith::Simplifier& facts, const PieceFn& body);

}  // namespace einforge::plan
