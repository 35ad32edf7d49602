#pragma once

#include <unordered_map>
#include <vector>

#include "arith/range.h"
#include "arith/simplify.h"
#include "plan/validate.h"

namespace einforge::plan {

/// The part of a stage's outputs that one tile needs: a range, within the shape, for each
/// dimension.
using Region = std::vector<arith::Range>;
using Regions = std::unordered_map<const graph::Stage*, Region>;

/// The regions of all that is attached at `nest.levels[level]` or inside it, while the nest's own
/// axes stay in `box`. They are found from the readers back, so a tile gets its halo.
Regions infer_regions(const Placement& placement, const Nest& nest, size_t level,
                      const arith::Box& box, arith::Simplifier& facts);

/// The ranges of Stage::axes that fill `region`.
arith::Box box_of(const graph::Stage& stage, const Region& region);

/// An extent, in named sizes alone, that `range` never exceeds in any tile.
ir::Expr capacity_of(const arith::Range& range, const ir::Expr& whole, arith::Simplifier& facts);

}  // namespace einforge::plan
