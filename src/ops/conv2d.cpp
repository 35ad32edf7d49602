#include "ops/conv2d.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <string>

#include "einforge/ops.h"
#include "ops/kernels.h"
#include "ops/libraries/onednn.h"
#include "ops/trace.h"
#include "runtime/view.h"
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

bool is_same_padding(std::string_view title, std::string_view pad) {
  std::string name(pad);
  for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
  if (name != "SAME" && name != "VALID") {
    fail("{}: expected the pad 'SAME' or 'VALID', got '{:.80}'", title, pad);
  }
  return name == "SAME";
}

std::string program_for(const Conv2d& convolution, const DLTensor& out) {
  const Window& window = convolution.window;
  std::array<std::string, 2> positions{"Y * {} + R - {}", "X * {} + S - {}"};
  std::vector<std::string> inside;
  for (size_t d = 0; d < 2; ++d) {
    positions[d] = fmt::format(fmt::runtime(positions[d]), window.strides[d], window.before[d]);
    inside.push_back(fmt::format("0 <= {} < {}", positions[d], convolution.data.shape[d + 1]));
  }
  return fmt::format(
      "out[N, Y, X, O] +=! (operand0[N, {}, C] if {} else 0) * operand1[O, R, S, C]"
      " where Y in {}, X in {}",
      fmt::join(positions, ", "), fmt::join(inside, " and "), out.shape[1], out.shape[2]);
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

Conv2d Conv2d::padded(std::string_view title, const DLTensor& data, const DLTensor& weight,
                      bool is_same, int64_t stride) {
  check_operands(title, 4, {{"data", data}, {"weight", weight}});
  check_setting(title, "a stride", stride, 1);
  Window window{.strides = {stride, stride}};
  for (size_t d = 0; d < 2 && is_same; ++d) {
    const int64_t extent = data.shape[d + 1];
    const int64_t reach = ((ceil_div(extent, stride) - 1) * stride) + weight.shape[d + 1];
    const int64_t padding = std::max<int64_t>(reach - extent, 0);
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
    const int64_t taps = weight.shape[d + 1];
    if (taps < 1 || taps > room) {
      fail("{}: expected a window {} of 1 to {}, that of the padded data, got {}", title,
           d == 0 ? "height" : "width", room, taps);
    }
    shape[d + 1] = ((room - taps) / window.strides[d]) + 1;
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
    run_program(program_for(*this, out), data, weight, out);
  } else {
    run_onednn(*this, out);
  }
}

Tensor conv2d(const DLTensor& data, const DLTensor& weight, std::string_view pad, int64_t stride,
              std::string_view library) {
  constexpr std::string_view kTitle = "conv2d";
  const Provider provider = provider_named(kTitle, library);
  if (provider == Provider::Own && (is_traced(data) || is_traced(weight)))
    fail("{}: it cannot be traced, but `convolution` can", kTitle);
  const Conv2d convolution =
      Conv2d::padded(kTitle, data, weight, is_same_padding(kTitle, pad), stride);
  Tensor out = result_for({data, weight}, convolution.output_shape(kTitle));
  convolution.run(kTitle, provider, out);
  return out;
}

}  // namespace einforge::ops
