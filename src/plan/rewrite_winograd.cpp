#include "plan/rewrite.h"

namespace einforge::plan {

bool can_use_winograd(const graph::Graph&, const graph::Stage&, int) { return false; }

std::string apply(graph::Graph&, const Winograd&) { throw PlanError("PLACEHOLDER"); }

}  // namespace einforge::plan
