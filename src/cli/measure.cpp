#include "cli/measure.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "arith/evaluate.h"
#include "runtime/dtype.h"
#include "runtime/view.h"

namespace einforge::cli {
namespace {

std::byte* element(const Tensor& tensor, ir::Type type, int64_t position) {
  return tensor.data<std::byte>() + (position * type.bytes());
}

double value_at(const Tensor& tensor, ir::Type type, int64_t position) {
  return runtime::load_real(type, element(tensor, type, position));
}

double tolerance(ir::Type type) {
  if (type == ir::kFloat64) return 1e-12;
  if (type == ir::kFloat32) return 1e-4;
  return type == ir::kFloat16 ? 2e-3 : 1.6e-2;
}

/// The mean size of the finite elements.
double typical_size(const Tensor& tensor, ir::Type type) {
  const int64_t count = runtime::element_count(tensor);
  double mean = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double size = std::abs(value_at(tensor, type, i));
    if (std::isfinite(size)) mean += size / static_cast<double>(count);
  }
  return mean;
}

bool is_close(double got, double want, double typical, ir::Type type) {
  if (!std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
  return std::abs(got - want) <= tolerance(type) * std::max(std::abs(want), typical);
}

std::vector<int64_t> coordinates(int64_t position, std::span<const int64_t> shape) {
  std::vector<int64_t> indices(shape.size());
  for (size_t d = shape.size(); d-- > 0; position /= shape[d]) indices[d] = position % shape[d];
  return indices;
}

}  // namespace

void fill_with_pattern(const Tensor& tensor, ir::Type type, int64_t number) {
  const auto pattern = [&](int64_t x) { return (x + number + 1) % 71; };
  const int64_t bytes = runtime::dense_bytes(tensor);
  if (type.is_float()) {
    for (int64_t x = 0; x < bytes / type.bytes(); ++x) {
      runtime::store_integer(type, element(tensor, type, x), pattern(x));
    }
    return;
  }
  std::memset(tensor.data<void>(), 0, bytes);
  if (type.is_signed() && type.bits >= 16) return;  // They may be indices, and 0 is a safe one.
  // The low byte of each 32-bit word is all that the pattern needs.
  for (int64_t i = 0; i < bytes; i += 4) tensor.data<std::byte>()[i] = std::byte(pattern(i / 4));
}

double checksum(const Tensor& tensor, ir::Type type) {
  const bool by_bytes =
      type == ir::kInt8 || type == ir::kInt16 || type.code == ir::TypeCode::Opaque;
  const ir::Type unit = by_bytes ? ir::kUInt8 : type;
  const int64_t count = runtime::dense_bytes(tensor) / unit.bytes();
  double sum = 0;
  for (int64_t x = 0; x < count; ++x) {
    sum += static_cast<double>((x + 1) % 83) * value_at(tensor, unit, x);
  }
  return sum;
}

double antares_flops(const graph::Graph& graph) {
  double total = 0;
  for (const graph::Stage& stage : graph.stages) {
    ir::Exprs variables;
    std::vector<int64_t> values;
    for (const graph::Size& size : graph.sizes) {
      variables.push_back(size.var);
      values.push_back(size.sample);
    }
    double work = stage.kind == graph::StageKind::Reduce ? 2 : 1;
    // A range that follows outer axes is measured at their middles. One read from a tensor is 1.
    for (const graph::Axis& axis : stage.all_axes()) {
      arith::Evaluator evaluator(variables, values);
      const bool is_loaded = axis.begin->has_load || axis.end->has_load;
      const int64_t begin = is_loaded ? 0 : evaluator(axis.begin).value_or(0);
      const int64_t end = is_loaded ? 1 : evaluator(axis.end).value_or(0);
      work *= std::max(static_cast<double>(end) - static_cast<double>(begin), 0.0);
      variables.push_back(axis.var);
      values.push_back(std::midpoint(begin, end));
    }
    total += work;
  }
  return total;
}

std::optional<std::string> find_difference(const Tensor& got, const Tensor& want, ir::Type type) {
  const int64_t count = runtime::element_count(want);
  const double typical = type.is_float() ? typical_size(want, type) : 0;
  int64_t differing = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(element(got, type, i), element(want, type, i), type.bytes()) == 0) continue;
    if (type.is_float() &&
        is_close(value_at(got, type, i), value_at(want, type, i), typical, type)) {
      continue;
    }
    if (differing++ == 0) first = i;
  }
  if (differing == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; the first, at [{}], is {} and should be {}",
                     differing, count, fmt::join(coordinates(first, want.shape()), ", "),
                     element_text(got, type, first), element_text(want, type, first));
}

std::string element_text(const Tensor& tensor, ir::Type type, int64_t position) {
  const std::byte* bytes = element(tensor, type, position);
  if (type.code == ir::TypeCode::Opaque) {
    return fmt::format("{:02x}", fmt::join(bytes, bytes + type.bytes(), ""));
  }
  if (type == ir::kFloat64) return fmt::to_string(runtime::load_real(type, bytes));
  if (type.is_float()) return fmt::to_string(static_cast<float>(runtime::load_real(type, bytes)));
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, type.bytes());
  return type.is_signed() ? fmt::to_string(ir::wrap_to(type, static_cast<int64_t>(bits)))
                          : fmt::to_string(bits);
}

}  // namespace einforge::cli
