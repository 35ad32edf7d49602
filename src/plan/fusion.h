#pragma once

#include <vector>

#include "plan/group_model.h"

namespace einforge::plan {

/// Divides the stages, which follow the Graph's, into fusion groups, in the order that they run.
std::vector<GroupModel> form_groups(const Target& target, const std::vector<TiledStage>& stages);

}  // namespace einforge::plan
