#pragma once

// Two results, side by side.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/results.h"

namespace einforge::bench {

enum class Verdict : uint8_t {
  Same,
  Faster,
  Slower,
  Unsure,  ///< The times differ by more than the threshold, but noise could explain that.
};

struct Change {
  double ratio = 1;  ///< The new best time over the old.
  /// Half the width of the ratio's confidence interval, as a fraction. None with too few samples.
  std::optional<double> noise;
  Verdict verdict = Verdict::Same;
};

/// A change counts if the best times differ by more than the noise and than `threshold`, a
/// fraction, and the samples show with 99% confidence that the typical times pass the threshold
/// too.
Change judge(const std::vector<double>& before, const std::vector<double>& after, double threshold);

/// For each row of `after`, the position in `before` of the same case. Where only their flags
/// differ, as between a tuned run and a plain one, rows also match if there is no other choice.
std::vector<std::optional<size_t>> match_rows(const std::vector<Row>& before,
                                              const std::vector<Row>& after);

struct Comparison {
  std::string report;
  int regressions = 0;  ///< Cases that are slower, or that now fail.
};

/// Other contenders' rows are left out. Refuses results that have no case in common.
Comparison compare(const Results& before, const Results& after, double threshold);

/// Those of einforge itself.
std::vector<Row> own_rows(const Results& results);

}  // namespace einforge::bench
