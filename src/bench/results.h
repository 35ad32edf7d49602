#pragma once

// What a run of a suite measured, and its JSON and CSV files. docs/benchmarking.md gives the
// fields.

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "bench/params.h"

namespace einforge::bench {

inline constexpr std::string_view kOwnContender = "einforge";

struct Host {
  std::string cpu;
  int64_t cores = 0;
  std::string software;  ///< Such as "einforge 0.1.0".

  static Host current();
};

struct Row {
  std::string name;
  Params params;
  std::string contender{kOwnContender};
  std::string error;            ///< Why there are no samples.
  std::vector<double> samples;  ///< The seconds of one call, in each turn.
  int64_t threads = 0;
  std::string isa;
  double compile_seconds = 0;
  double flops = 0;
  double bytes = 0;
  // The roofline, where it was measured.
  std::string unit;
  double peak = 0;
  std::string level;                   ///< The one of kLevels that `bytes` fit in.
  std::array<double, 4> bandwidths{};  ///< Follows kLevels.

  /// Noise only adds time, so the best turn counts.
  [[nodiscard]] double seconds() const;
  /// How much longer the median turn took than the best, as a fraction.
  [[nodiscard]] double noise() const;
};

struct Results {
  Host host;
  std::vector<Row> rows;
};

std::string to_json(const Results& results);
std::string to_csv(const Results& results);

Results read_results(const std::filesystem::path& path);

/// Each row's name, with the parameters that tell it from the others of that name.
std::vector<std::string> labels_of(const std::vector<Row>& rows);

}  // namespace einforge::bench
