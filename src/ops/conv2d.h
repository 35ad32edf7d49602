#pragma once

#include <array>
#include <string_view>

#include "ops/libraries/problems.h"
#include "ops/operands.h"

namespace einforge::ops {

/// Refuses a `pad` that is neither "SAME" nor "VALID". `title` starts a refusal, here and below.
bool is_same_padding(std::string_view title, std::string_view pad);
/// The cells that "SAME" adds to one dimension, at both ends together.
int64_t same_padding(int64_t size, int64_t taps, int64_t stride);
/// How many windows fit along the padded height, for `d` of 0, or the width.
int64_t window_count(std::string_view title, size_t d, int64_t room, int64_t taps, int64_t stride);

/// `data` and the output are NHWC, and `weight` is OHWI.
struct Conv2d {
  const DLTensor& data;
  const DLTensor& weight;
  Window window;  ///< Only oneDNN takes any other than padded() gives.

  /// With the padding of "SAME", or with none.
  static Conv2d padded(std::string_view title, const DLTensor& data, const DLTensor& weight,
                       bool is_same, int64_t stride);

  /// Refuses operands that do not fit.
  [[nodiscard]] std::array<int64_t, 4> output_shape(std::string_view title) const;
  /// `out` may overlap an operand.
  void run(std::string_view title, Provider provider, const DLTensor& out) const;
};

}  // namespace einforge::ops
