#pragma once

// Where the time of one call goes.

#include <string>
#include <vector>

#include "bench/roofline.h"
#include "bench/subject.h"
#include "bench/work.h"

namespace einforge::bench {

struct LaunchProfile {
  std::vector<std::string> stages;  ///< Producers first.
  int threads = 1;
  double seconds = 0;  ///< The median over whole calls.
  Work work;
  size_t level = 0;  ///< In kLevels.
  double peak = 0;
  double bandwidth = 0;
};

/// Calls a compiled subject for about `seconds`. Launches with nothing to do are left out.
std::vector<LaunchProfile> profile(const Subject& subject, Roofline& roofline, double seconds);

std::string format_profile(const std::vector<LaunchProfile>& launches);

}  // namespace einforge::bench
