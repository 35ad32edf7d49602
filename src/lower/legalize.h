#pragma once

#include "ir/stmt.h"
#include "support/machine.h"

namespace einforge::lower {

/// Spells out every operation whose meaning in ir/expr.h is not that of one machine instruction.
/// Values do not change, but afterwards a code generator may rely on this:
///
/// - 16-bit floats are only loaded, stored, moved, selected and bit cast, except for a Cast between
///   float16 and float32.
/// - An integer Div never divides by zero or overflows, a shift's count is in range, and a float
///   that is cast to an integer fits.
/// - Float Min is `a < b ? a : b`, and Max is `a > b ? a : b`, except on NEON, whose instructions
///   keep NaN.
/// - FloorDiv and FloorMod are gone, and of Math only the functions from Abs to Scale remain,
///   without Rsqrt.
/// - A Guard's condition is rarely true, and its last operand is always safe to evaluate.
///
/// Run it once, and last: the result no longer follows the rules that other passes assume.
ir::Stmt legalize(const ir::Stmt& stmt, const Machine& machine);

}  // namespace einforge::lower
