#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "plan/tile_model.h"

namespace einforge::plan {

/// The values of Winograd::outputs that are worth trying for `stage`, best first, with 0 for its
/// direct sum. `cycles_with` estimates one of them.
std::vector<int64_t> rank_winograd(const Target& target, const graph::Stage& stage,
                                   const std::function<double(int)>& cycles_with);

}  // namespace einforge::plan
