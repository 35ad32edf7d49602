#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace einforge::bench {

double seconds_of(const std::function<void()>& call);

/// Calls for about `seconds`, after warming the caches up, and gives the median time of one call.
double take_turn(const std::function<void()>& call, double seconds);

/// Of at least one value.
double median(std::vector<double> values);

int64_t physical_memory_bytes();

}  // namespace einforge::bench
