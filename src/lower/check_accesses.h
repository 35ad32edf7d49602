#pragma once

#include <functional>

#include "ir/stmt.h"

namespace einforge::lower {

/// The positions that a flat buffer has. Only negative strides put the first below 0.
struct Extent {
  ir::Expr first, count;
};

/// Puts a Check on each load and store of vectorised code, for the lanes that its mask leaves on.
/// An access keeps its form, so the instructions that are checked are those that would run anyway.
/// `extent_of` is not asked about Register buffers.
ir::Stmt check_accesses(const ir::Stmt& body,
                        const std::function<Extent(const ir::Buffer&)>& extent_of);

}  // namespace einforge::lower
