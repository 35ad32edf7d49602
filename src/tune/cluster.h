#pragma once

#include <functional>
#include <string>

#include "einforge/error.h"

namespace einforge::tune {

/// Runs a search elsewhere. It takes the JSON that `einforge worker` does, and gives a Report's.
using Cluster = std::function<std::string(const std::string& order)>;

/// For every thread, until it is set again. Null means none.
EINFORGE_API void set_cluster(Cluster cluster);

}  // namespace einforge::tune
