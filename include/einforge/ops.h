#pragma once

// The operator library (docs/operators.md), with the parameters that Python has.
//
//   Tensor y = ops::rms_norm(x, 768, weight);
//   Tensor o = ops::flash_attn_func(q, k, v, ops::named("causal", true));
//
// Operators take tensors with any strides and return dense ones, on the operands' device. Each is
// compiled at its first call, and kept.

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "einforge/tensor.h"

namespace einforge::ops {

/// One argument. A default one stands for Python's None.
struct Arg {
  using Value = std::variant<std::monostate, DLTensor, int64_t, double, std::string,
                             std::vector<int64_t>, std::vector<DLTensor>>;

  Arg() = default;
  Arg(const DLTensor& tensor) : value(tensor) {}
  Arg(const Tensor& tensor) : value(tensor.view()) {}
  Arg(std::integral auto number) : value(static_cast<int64_t>(number)) {}
  Arg(double number) : value(number) {}
  Arg(const char* text) : value(std::string(text)) {}
  Arg(std::string text) : value(std::move(text)) {}
  Arg(std::vector<int64_t> numbers) : value(std::move(numbers)) {}
  Arg(std::vector<DLTensor> tensors) : value(std::move(tensors)) {}

  Value value;
  std::string_view name;  ///< Empty if it is passed by position.
};

inline Arg named(std::string_view name, Arg argument) {
  argument.name = name;
  return argument;
}

/// An operator's results. It converts to the first.
struct Results : std::vector<Tensor> {
  operator Tensor() && { return std::move(at(0)); }
  operator Arg() const { return at(0); }
};

class EINFORGE_API Operator {
 public:
  constexpr explicit Operator(std::string_view name) : name_(name) {}

  template <class... Args>
  Results operator()(const Args&... arguments) const {
    return call({arguments...});
  }

  /// Given `outputs`, it writes the results there and returns none.
  Results call(std::vector<Arg> arguments, std::span<const DLTensor> outputs = {}) const;

  /// In the order of a call.
  [[nodiscard]] std::vector<std::string_view> parameters() const;

 private:
  std::string_view name_;
};

EINFORGE_API std::vector<std::string_view> operator_names();

// clang-format off
inline constexpr Operator
    linear{"linear"}, grouped_mm{"grouped_mm"},
    m_grouped_gemm_nt_masked{"m_grouped_gemm_nt_masked"},

    add{"add"}, sub{"sub"}, mul{"mul"}, div{"div"}, cast{"cast"}, relu{"relu"}, gelu{"gelu"},
    silu{"silu"}, sigmoid{"sigmoid"}, tanh{"tanh"}, silu_and_mul{"silu_and_mul"},
    gelu_and_mul{"gelu_and_mul"}, apply_rotary_emb{"apply_rotary_emb"},

    softmax{"softmax"}, log_softmax{"log_softmax"}, layer_norm{"layer_norm"}, rms_norm{"rms_norm"},
    group_norm{"group_norm"},

    convolution{"convolution"}, max_pool{"max_pool"}, avg_pool{"avg_pool"},
    adaptive_avg_pool{"adaptive_avg_pool"}, interpolate{"interpolate"},

    transpose{"transpose"}, permute{"permute"}, flatten{"flatten"}, unflatten{"unflatten"},
    unsqueeze{"unsqueeze"}, select{"select"}, slice{"slice"}, concat{"concat"}, pad{"pad"},
    gather{"gather"}, scatter{"scatter"}, index_select{"index_select"}, embedding{"embedding"},
    to_layout{"to_layout"}, from_layout{"from_layout"},

    cumsum{"cumsum"}, argmax{"argmax"}, topk{"topk"}, sample{"sample"}, moe_route{"moe_route"},
    moe_sort{"moe_sort"},

    flash_attn_func{"flash_attn_func"}, flash_attn_varlen_func{"flash_attn_varlen_func"},
    flash_attn_with_kvcache{"flash_attn_with_kvcache"},
    flash_mla_with_kvcache{"flash_mla_with_kvcache"}, append_kv_cache{"append_kv_cache"},

    quantize{"quantize"}, dequantize{"dequantize"}, w8a8_linear{"w8a8_linear"},
    w4a16_linear{"w4a16_linear"}, fp8_gemm_nt{"fp8_gemm_nt"};
// clang-format on

// These two can also go to a `library`: "cblas", "onednn" or "cublas", loaded when first needed.

/// Each operand is first transposed if its flag says so. A library takes only matrices.
/// Operator("matmul") has an epilogue as well.
EINFORGE_API Tensor matmul(const DLTensor& lhs, const DLTensor& rhs, bool transa = false,
                           bool transb = false, std::string_view library = {});

/// `data` and the result are NHWC, and `weight` is OHWI. `pad` is "SAME", which puts an odd cell of
/// padding at the end, or "VALID", in any case of letters.
EINFORGE_API Tensor conv2d(const DLTensor& data, const DLTensor& weight,
                           std::string_view pad = "SAME", int64_t stride = 1,
                           std::string_view library = {});

}  // namespace einforge::ops
