#pragma once

// Cheaper forms of a stage's expressions, for use inside one register tile.

#include "arith/range.h"
#include "graph/graph.h"

namespace einforge::plan {

/// Where `holds`, each comparison in `outcomes` has that value at every point of the tile.
struct Interior {
  ir::Expr holds = ir::boolean(true);
  ir::ExprMap outcomes;
};

/// The affine comparisons in a stage's guards, each with the outcome that most points have.
ir::ExprMap usual_outcomes(const graph::Graph& graph, const graph::Stage& stage);

/// Leaves out the comparisons that no tile of this shape could settle.
Interior interior_of(const ir::ExprMap& usual, const arith::Box& tile, arith::Simplifier& facts);

/// Multiplies by the reciprocal of each float divisor that all lanes share, unless it is exact.
ir::Exprs with_reciprocals(const ir::Exprs& values, const ir::Expr& lane_axis);

}  // namespace einforge::plan
