#pragma once

// The reference's own arithmetic on single values, by the rules of ir/expr.h.

#include <cstddef>
#include <cstdint>

#include "ir/expr.h"

namespace einforge::interpreter {

/// One value. Its type is known to whoever holds it.
union Cell {
  int64_t integer = 0;     ///< Sign- or zero-extended; 0 or 1 for a bool.
  double real;             ///< Rounded to its type. A NaN keeps its payload.
  const std::byte* where;  ///< An opaque value stays in its tensor.
};

Cell read_element(ir::Type type, const std::byte* address);
void write_element(ir::Type type, std::byte* address, Cell value);

/// As a float `type` holds it. The 16-bit types round through float32.
double rounded(ir::Type type, double value);

Cell convert(ir::Type to, ir::Type from, Cell value);
Cell reinterpret(ir::Type to, ir::Type from, Cell value);

/// `type` is the operands'.
Cell apply(ir::Op op, ir::Type type, Cell a, Cell b);
/// Operands that `fn` does not take are ignored.
Cell apply(ir::MathFn fn, ir::Type type, Cell a, Cell b, Cell c);

/// Calls the C function that a Call names, with one or two operands.
using CFunction = Cell (*)(void* symbol, Cell a, Cell b);
struct Linked {
  CFunction caller = nullptr;
  void* symbol = nullptr;
};
Linked link_call(const ir::Expr& call);

}  // namespace einforge::interpreter
