#pragma once

// A math function is one long chain, each step of which waits for the last. A core looks too few
// instructions ahead to overlap several such chains, unless their steps come in turns.

#include <cstddef>
#include <span>

#include "ir/stmt.h"

namespace einforge::codegen {

struct Lockstep {
  size_t statements = 1;  ///< How many it covers.
  ir::Exprs order;        ///< Parts of their values, which may be computed ahead in this order.
};

/// For as many of the first of `statements` as store chains of one form.
Lockstep lockstep_of(std::span<const ir::Stmt> statements);

}  // namespace einforge::codegen
