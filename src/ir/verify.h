#pragma once

#include "ir/stmt.h"

namespace einforge::ir {

/// Checks what the constructors cannot see: that each variable is one of `given` or is bound once
/// by a loop around it, that each Tile or Register buffer is allocated around its uses, and that
/// loops suit their kinds. Throws InternalError.
void verify(const Stmt& stmt, const Exprs& given);

}  // namespace einforge::ir
