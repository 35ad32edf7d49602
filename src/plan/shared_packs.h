#pragma once

#include <vector>

#include "plan/group_model.h"

namespace einforge::plan {

/// Decides which panels are packed once for all tasks. A fused tile then need not be large to pay
/// for its packing, and so can keep its intermediates in the cache.
void share_packs(const Target& target, std::vector<TiledStage>& stages);

}  // namespace einforge::plan
