#include "ops/call_log.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ops/arguments.h"
#include "ops/operands.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/log.h"
#include "support/overloaded.h"

namespace einforge::ops {
namespace {

constexpr int kShapes = 3;
constexpr int kStatistics = 5;

/// The minimum, maximum and mean are those of the finite elements.
std::string statistics_of(const DLTensor& tensor) {
  const std::string dtype = runtime::dtype_name(tensor.dtype);
  const auto type = dtype == "bool" ? ir::kInt8 : ir::type_named(dtype);
  const int64_t count = runtime::element_count(tensor);
  if (!type || count == 0) return "";
  const Tensor dense = runtime::copy_to_host(tensor, home_of({&tensor, 1}).mover);
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  double sum = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = runtime::load_real(*type, dense.data<std::byte>() + (i * type->bytes()));
    nans += std::isnan(value) ? 1 : 0;
    infinities += std::isinf(value) ? 1 : 0;
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
  }
  const auto finite = static_cast<double>(count - nans - infinities);
  const std::string range =
      finite > 0 ? fmt::format(" min={:g} max={:g} mean={:g}", least, most, sum / finite) : "";
  return fmt::format("{} nan={} inf={}", range, nans, infinities);
}

std::string describe(const DLTensor& tensor, int level) {
  check_operand("argument", "tensor", tensor);
  const std::string_view fp8 = fp8_name(tensor.dtype);
  return fmt::format("{}[{}] strides=[{}] on {}{}",
                     fp8.empty() ? runtime::dtype_name(tensor.dtype) : std::string(fp8),
                     fmt::join(runtime::shape_of(tensor), ", "),
                     fmt::join(runtime::strides_of(tensor), ", "), runtime::describe(tensor.device),
                     level >= kStatistics ? statistics_of(tensor) : "");
}

}  // namespace

void CallLog::add(std::string_view name, const Arg::Value& value) {
  if (level_ < kShapes) return;
  const auto line = [&](std::string_view text) { lines_ += fmt::format("\n  {}: {}", name, text); };
  std::visit(Overloaded{
                 [](std::monostate) {},
                 [&](const DLTensor& tensor) { line(describe(tensor, level_)); },
                 [&](const std::vector<DLTensor>& list) {
                   for (const DLTensor& tensor : list) line(describe(tensor, level_));
                 },
                 [&](const auto& setting) { line(fmt::format("{}", setting)); },
             },
             value);
}

void CallLog::start() { log_line(fmt::format("call {}{}", callee_, std::exchange(lines_, {}))); }

void CallLog::finish(std::span<const Tensor> results, std::span<const DLTensor> outputs) {
  for (const Tensor& result : results) add("result", result.view());
  for (const DLTensor& output : outputs) add("result", output);
  if (level_ >= kShapes) log_line(fmt::format("done {}{}", callee_, lines_));
}

}  // namespace einforge::ops
