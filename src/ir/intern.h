#pragma once

#include "ir/expr.h"

namespace einforge::ir {

/// The one live node that equals `node`; for a Var, a new one. Fills in the derived fields.
Expr intern(ExprNode node);

}  // namespace einforge::ir
