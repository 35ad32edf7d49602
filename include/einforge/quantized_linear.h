#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "einforge/layout.h"
#include "einforge/ops.h"

namespace einforge::ops {

/// A linear layer on GGUF's quantised weights, which stay that small. Copies share them, and so do
/// the CPU kernels that are traced from it.
class EINFORGE_API QuantizedLinear {
 public:
  /// `blocks` is uint8[outputs, bytes in a row], as a GGUF file has it. It is repacked once, on its
  /// own device. `format` is Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K or Q6_K.
  QuantizedLinear(const DLTensor& blocks, std::string_view format,
                  const std::optional<DLTensor>& bias = std::nullopt);

  [[nodiscard]] int64_t in_features() const;
  [[nodiscard]] int64_t out_features() const;
  /// Of the packed words, by row, block of 32 weights, and word.
  [[nodiscard]] Layout layout() const;

  /// `input` is [..., in_features], and is rounded to 8 bits with a scale for each 32 values. The
  /// rest are as for ops::linear.
  Results operator()(const DLTensor& input, const Arg& activation = {}, const Arg& residual = {},
                     std::span<const DLTensor> outputs = {}) const;

  /// The rows `ids` of the weights, in float32.
  Results embedding(const DLTensor& ids, std::span<const DLTensor> outputs = {}) const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace einforge::ops
