#pragma once

// The most arithmetic and traffic that this machine manages, as generated code measures them.

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "bench/work.h"
#include "support/machine.h"

namespace einforge::bench {

inline constexpr auto kLevels = std::to_array<std::string_view>({"L1", "L2", "L3", "memory"});

/// The position in kLevels of the nearest that holds this much, spread over the machine's threads.
size_t level_for(double bytes, const Machine& machine);

/// The least time that the limits allow, over the time that was taken.
double share_of_roofline(double flops, double bytes, double seconds, double peak, double bandwidth);

/// Measures each limit when it is first asked for. The host can run `machine`.
class Roofline {
 public:
  /// Operations a second, on all the machine's threads.
  double peak(const Machine& machine, const Unit& unit);
  /// Bytes a second: the better of reading and copying.
  double bandwidth(const Machine& machine, size_t level);

 private:
  /// By instruction set, threads, and the name of the unit or the level.
  std::map<std::tuple<std::string, int, std::string>, double> known_;
};

}  // namespace einforge::bench
