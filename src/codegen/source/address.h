#pragma once

#include "ir/expr.h"

namespace einforge::codegen::source {

/// Where the lanes of a load or a store lie. A scalar index has only a base.
struct Address {
  ir::Expr base;     ///< A scalar.
  ir::Expr stride;   ///< A scalar, if lane i is at base + i * stride.
  ir::Expr offsets;  ///< Otherwise a vector to add to the base: of int32 where that is enough.

  /// Only a stride of 1 goes with a mask that differs by lane. Any other becomes offsets.
  static Address of(const ir::Expr& index, const ir::Expr& mask);

  [[nodiscard]] bool is_contiguous() const { return stride && ir::is_const(stride, 1); }
};

}  // namespace einforge::codegen::source
