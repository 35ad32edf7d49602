#pragma once

// Two forms of value that any plan computes rightly, and that the right plan computes much faster.

#include <optional>

#include "graph/graph.h"

namespace einforge::plan {

/// cases[axis]. A register tile that unrolls all of `axis` chooses nothing at run time, and its
/// points share whatever the cases have in common.
ir::Expr by_cases(const ir::Expr& axis, const ir::Exprs& cases);

/// The position in Stage::axes of the axis by whose cases the stage's one result is given.
std::optional<int> case_axis(const graph::Stage& stage);

/// `shortcut` where that is finite, and otherwise `state`. A reduction with this result runs its
/// inner loops only for the register tiles that need them.
ir::Expr unless_finite(const ir::Expr& shortcut, const ir::Expr& state);

/// The shortcut of such a reduction, or null.
ir::Expr shortcut_of(const graph::Stage& stage);

/// The Map of a reduction's shortcut, which is all that it usually does.
graph::Stage usual_work(const graph::Stage& stage);

ir::Expr is_finite(const ir::Expr& value);

}  // namespace einforge::plan
