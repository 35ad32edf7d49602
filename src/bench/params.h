#pragma once

// The named values that make a case of a suite, and that tell the rows of a result apart.

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace einforge::bench {

struct Param {
  std::string name;
  std::string value;

  friend auto operator<=>(const Param&, const Param&) = default;
};

using Params = std::vector<Param>;

/// These say how a program is compiled and run. Any other name stands for a part of the program.
inline constexpr auto kFlags =
    std::to_array<std::string_view>({"threads", "isa", "tune", "records", "constants"});

inline bool is_flag(std::string_view name) { return std::ranges::count(kFlags, name) > 0; }

/// "gemm m=64 n=32".
inline std::string describe(std::string name, const Params& params) {
  for (const Param& param : params) name += " " + param.name + "=" + param.value;
  return name;
}

/// Equal for cases that differ only in the order of their parameters.
inline std::string identity_of(const std::string& name, Params params) {
  std::ranges::sort(params);
  return describe(name, params);
}

}  // namespace einforge::bench
