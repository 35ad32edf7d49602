#pragma once

#include "plan/group_model.h"

namespace einforge::plan {

/// The loops of a finished group: its tiles, and inside them each member's blocks for the caches.
Nest build_nest(const Target& target, const GroupModel& group);

}  // namespace einforge::plan
