#include "ops/conv2d.h"

#include <algorithm>
#include <limits>
#include <string>

#include "einforge/ops.h"
#include "ops/libraries/onednn.h"
#include "runtime/view.h"
#include "support/ascii.h"
#include "support/error.h"
#include "support/integer.h"

namespace einforge::ops {
namespace {

void check_setting(std::string_view title, std::string_view name, int64_t value, int64_t least) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  if (value < least || value > kMost) {
    fail("{}: expected {} from {} to {}, got {}", title, name, least, kMost, value);
  }
}

void run_onednn(const Conv2d& convolution, const DLTensor& out) {
  const Tensor data = staged(convolution.data, runtime::is_dense(convolution.data));
  const Tensor weight = staged(convolution.weight, runtime::is_dense(convolution.weight));
  const Tensor result = staged(out, runtime::is_dense(out) && !runtime::may_overlap(out, data) &&
                                        !runtime::may_overlap(out, weight));
  Window window = convolution.window;
  for (size_t d = 0; d < 2; ++d) {
    // A longer step changes nothing, and could overflow the library's ints.
    window.strides[d] =
        std::min(window.strides[d], window.before[d] + data.shape()[d + 1] + window.after[d]);
  }
  onednn::convolve(data, weight, window, result);
  unstage(result, out);
}

}  // namespace

bool is_same_padding(std::string_view title, std::string_view pad) {
  const std::string name = lower_case(pad);
  if (name != "same" && name != "valid")
    fail("{}: expected the pad 'SAME' or 'VALID', got '{:.80}'", title, pad);
  return name == "same";
}

int64_t same_padding(int64_t size, int64_t taps, int64_t stride) {
  return std::max<int64_t>(((ceil_div(size, stride) - 1) * stride) + taps - size, 0);
}

int64_t window_count(std::string_view title, size_t d, int64_t room, int64_t taps, int64_t stride) {
  if (room == 0) return 0;
  if (taps < 1 || taps > room) {
    fail("{}: expected a window {} of 1 to {}, that of the padded data, got {}", title,
         d == 0 ? "height" : "width", room, taps);
  }
  return ((room - taps) / stride) + 1;
}

Conv2d Conv2d::padded(std::string_view title, const DLTensor& data, const DLTensor& weight,
                      bool is_same, int64_t stride) {
  check_operands(title, 4, {{"data", data}, {"weight", weight}});
  check_setting(title, "a stride", stride, 1);
  Window window{.strides = {stride, stride}};
  for (size_t d = 0; d < 2 && is_same; ++d) {
    const int64_t padding = same_padding(data.shape[d + 1], weight.shape[d + 1], stride);
    window.before[d] = padding / 2;
    window.after[d] = padding - window.before[d];
  }
  return {data, weight, window};
}

std::array<int64_t, 4> Conv2d::output_shape(std::string_view title) const {
  check_operands(title, 4, {{"data", data}, {"weight", weight}});
  check_setting(title, "groups", window.groups, 1);
  if (data.shape[3] % window.groups != 0 || weight.shape[0] % window.groups != 0) {
    fail("{}: {} groups do not divide {} input and {} output channels", title, window.groups,
         data.shape[3], weight.shape[0]);
  }
  if (data.shape[3] / window.groups != weight.shape[3]) {
    fail("{}: 'data' has {} channels{}, but 'weight' takes {}", title,
         data.shape[3] / window.groups, window.groups > 1 ? " in a group" : "", weight.shape[3]);
  }
  std::array<int64_t, 4> shape{data.shape[0], 0, 0, weight.shape[0]};
  for (size_t d = 0; d < 2; ++d) {
    check_setting(title, "a stride", window.strides[d], 1);
    for (const int64_t pad : {window.before[d], window.after[d]})
      check_setting(title, "padding", pad, 0);
    if (data.shape[d + 1] == 0) continue;
    const int64_t room = window.before[d] + data.shape[d + 1] + window.after[d];
    shape[d + 1] = window_count(title, d, room, weight.shape[d + 1], window.strides[d]);
  }
  return shape;
}

void Conv2d::run(std::string_view title, Provider provider, const DLTensor& out) const {
  const std::array<int64_t, 4> shape = output_shape(title);
  check_output(title, out, data, shape);
  if (provider == Provider::Cblas || provider == Provider::Cublas) {
    fail("{}: {} has no convolution; use 'onednn' or none", title,
         provider == Provider::Cblas ? "CBLAS" : "cuBLAS");
  }
  require(title, provider, {data, weight, out});
  if (runtime::element_count(out) == 0) return;
  if (runtime::element_count(data) == 0) {
    runtime::copy_tensor(zeros(out.dtype, shape), out, home_of({&out, 1}).mover);
  } else if (provider == Provider::Own) {
    const char* pad = window.after[0] + window.after[1] > 0 ? "SAME" : "VALID";
    Operator("conv2d").call({data, weight, pad, window.strides[0]}, {&out, 1});
  } else {
    run_onednn(*this, out);
  }
}

Tensor conv2d(const DLTensor& data, const DLTensor& weight, std::string_view pad, int64_t stride,
              std::string_view library) {
  constexpr std::string_view kTitle = "conv2d";
  const Provider provider = provider_named(kTitle, library);
  if (provider == Provider::Own) return Operator(kTitle)(data, weight, std::string(pad), stride);
  const Conv2d convolution =
      Conv2d::padded(kTitle, data, weight, is_same_padding(kTitle, pad), stride);
  Tensor out = result_for({data, weight}, convolution.output_shape(kTitle));
  convolution.run(kTitle, provider, out);
  return out;
}

}  // namespace einforge::ops
