#pragma once

// Searches that a cluster or the service runs for this process.

#include <optional>

#include "tune/tune.h"

namespace einforge::tune {

/// None if it has to run here. `job` has been through driver::job_for.
std::optional<Outcome> search_elsewhere(const driver::Job& job, const Settings& settings);

}  // namespace einforge::tune
