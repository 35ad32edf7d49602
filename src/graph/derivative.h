#pragma once

// Reverse-mode differentiation of one expression.

#include <vector>

#include "graph/analysis.h"

namespace einforge::graph {

/// What flows back to one load. Neither it nor `value` may be evaluated unless `condition` holds.
struct Partial {
  ir::Expr load, value, condition;
};

/// Gradients of 16-bit floats are kept in float32.
ir::Type gradient_type(ir::Type type);

/// "And" that evaluates `b` only where `a` holds.
ir::Expr and_then(const ir::Expr& a, const ir::Expr& b);

/// Whether the floats of `active` tensors reach `e` other than through conditions and integers.
bool varies_with(const ir::Expr& e, const BufferSet& active);

/// `seed` is the gradient of `root` where `condition` holds. Refuses a function whose derivative
/// is not known.
std::vector<Partial> partials(const ir::Expr& root, const ir::Expr& seed, const ir::Expr& condition,
                              const BufferSet& active);

}  // namespace einforge::graph
