#pragma once

// The planner's decisions, as data. The tuner overrides some of them, and the model makes the rest.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace einforge::plan {

/// What its numbers mean is up to the decision. One that makes no sense there is passed over.
using Option = std::vector<int64_t>;

/// By the name of a decision, which is "STAGE:knob".
using Choices = std::map<std::string, Option>;

}  // namespace einforge::plan
