#pragma once

// The passes that lower.cpp runs on the body of each function, in this order.

#include <unordered_map>

#include "arith/simplify.h"
#include "ir/stmt.h"
#include "support/machine.h"

namespace einforge::lower {

/// Gives every buffer one dimension. `strides` overrides the dense ones. Each flat buffer is
/// recorded in `origins` with the buffer that it replaces.
ir::Stmt flatten_buffers(const ir::Stmt& body,
                         const std::unordered_map<ir::Buffer, ir::Exprs>& strides,
                         std::unordered_map<ir::Buffer, ir::Buffer>& origins);

/// Simplifies indices and conditions by the ranges of the loops around them, and removes the
/// loops that run once. `sizes` are not negative.
ir::Stmt simplify_loops(const ir::Stmt& body, const ir::Exprs& sizes);
ir::Stmt simplify_loops(const ir::Stmt& body, arith::Simplifier facts);

ir::Stmt unroll_loops(const ir::Stmt& body);

/// Makes code straight-line: guards, and branches that differ by lane, become masks on the loads,
/// checks and stores below them.
ir::Stmt predicate_accesses(const ir::Stmt& body);

/// Replaces each Vectorized loop by vector operations.
ir::Stmt vectorize_loops(const ir::Stmt& body, const Machine& machine);

/// Gives each Dot that the machine lacks to its other instructions, or else spells it out.
ir::Stmt expand_dots(const ir::Stmt& body, const Machine& machine);

/// Turns a Register buffer that is written a vector at a time into an array of vectors. Reading it
/// any other way becomes shuffles, and reading it crosswise a transposition.
ir::Stmt promote_registers(const ir::Stmt& body);

}  // namespace einforge::lower
