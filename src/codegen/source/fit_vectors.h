#pragma once

#include "ir/stmt.h"

namespace einforge::codegen::source {

/// Rewrites a legalised body for languages whose vectors are single registers. Compilers keep
/// anything wider in memory, and have no vectors of bits. Afterwards:
///
/// - No vector has more than `vector_bytes`, or elements that are not a machine's word.
/// - A bool vector is a Broadcast, a comparison, or logic on these. It has lanes as wide as what it
///   compares (mask_bits), and is used only with values of that width. No Cast takes one.
/// - A conversion to or from a float has no integer of fewer than 32 bits.
/// - A Shuffle has no free lanes, and a Prefetch has a scalar index.
ir::Stmt fit_vectors(const ir::Stmt& body, int vector_bytes);

/// The width of the lanes of a bool vector from fit_vectors. A Broadcast suits any, and gives 0.
int mask_bits(const ir::Expr& mask);

/// An opaque type that no integer holds.
constexpr bool is_record(ir::Type type) {
  return type.code == ir::TypeCode::Opaque && type.bits != 32 && type.bits != 64;
}

/// The signed integers that a mask for values of `type` is made of.
constexpr ir::Type mask_type(ir::Type type) { return type.with_code(ir::TypeCode::Int); }

}  // namespace einforge::codegen::source
