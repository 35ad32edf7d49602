#include "ops/definitions/formulas.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace einforge::ops {
namespace {}  // namespace

std::vector<SizeClass> row_classes() {
  return {{1, 1}, {24, 8}, {std::numeric_limits<int64_t>::max(), 256}};
}

std::string activated(std::string_view name, std::string_view value) {
  if (name == "relu") return fmt::format("max({}, 0)", value);
  if (name == "gelu")
    return fmt::format("(0.5 * {0} * (1 + erf({0} * 0.7071067811865476)))", value);
  if (name == "gelu_tanh")
    return fmt::format("({0} * sigmoid(1.5957691216057308 * ({0} + 0.044715 * {0} ** 3)))", value);
  if (name == "silu") return fmt::format("({0} / (1 + exp(-{0})))", value);
  return fmt::format("{}({})", name, value);
}

void give_product(Definition& d, std::string_view point, std::string sum,
                  const std::string& dtype) {
  if (d.offers("bias")) sum = fmt::format("({} + bias[N].up_cast())", sum);
  if (d.offers("activation")) {
    const std::string& name =
        d.choice("activation", {"relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"});
    if (name != "relu" && !ir::type_named(dtype).value().is_float())
      fail("'activation': '{}' needs a product of floats", name);
    sum = activated(name, sum);
  }
  if (d.offers("residual")) sum = fmt::format("({} + residual[{}].up_cast())", sum, point);
  d.give(fmt::format("y[{}] = {}.cast(`{}`)", point, sum,
                     d.offers("out_dtype") ? d.dtype("out_dtype", dtype) : dtype));
}

std::string broadcast_axes(const Given& tensor, int kept, int count) {
  std::string text;
  for (int own = tensor.rank() - kept, i = 0; i < own; ++i)
    text += is_one(tensor.dim(i)) ? "0, " : fmt::format("A{}, ", count - own + i);
  return text;
}

std::string broadcast_extents(const std::vector<const Given*>& tensors, int kept, int count) {
  std::vector<std::string> extents;
  for (int axis = 0; axis < count; ++axis) {
    std::string extent = "1";
    for (const Given* tensor : tensors) {
      const int own = tensor->rank() - kept - count + axis;
      if (own >= 0 && !is_one(tensor->dim(own))) extent = tensor->extent(own);
    }
    extents.push_back(fmt::format("A{} in {}", axis, extent));
  }
  return count == 0 ? "" : " where " + joined(extents, ", ");
}

std::string rotated(const Definition& d, const std::string& source, int64_t depth,
                    std::string_view cos, std::string_view sin, const std::string& position,
                    bool is_interleaved) {
  const int64_t half = d.floats(cos).fixed(1);
  d.floats(sin);
  if (half == 0 || 2 * half > depth)
    fail("'{}': expected 1 to {} angles, for heads of {}, got {}", cos, depth / 2, depth, half);
  const std::string side = is_interleaved ? "D % 2" : fmt::format("D // {}", half);
  const std::string angle = is_interleaved ? "D // 2" : fmt::format("D % {}", half);
  const std::string partner = is_interleaved ? "D // 2 * 2 + 1 - D % 2"
                                             : fmt::format("(1 - {}) * {} + {}", side, half, angle);
  std::string turned = fmt::format(
      "({0}D].up_cast() * {1}[{3}, {4}].up_cast() + {0}{5}].up_cast() * {2}[{3}, {4}].up_cast()"
      " * ({6} * 2 - 1))",
      source, cos, sin, position, angle, partner, side);
  if (2 * half == depth) return turned;
  return fmt::format("({} if D < {} else {}D].up_cast())", turned, 2 * half, source);
}

std::string clamped(const std::string& position, const std::string& extent) {
  return fmt::format("min(max({}, 0), {} - 1)", position, extent);
}

Code Code::of(const Definition& d, const Given& tensor, std::string_view otherwise) {
  if (!tensor.fp8.empty()) return {tensor.fp8};
  if (d.of_dtype(tensor.name(), {"int8", "uint8"}).dtype() == "int8") return {"int8"};
  return {std::string(otherwise)};
}

double Code::largest() const {
  if (name.starts_with("int")) return name == "int8" ? 127 : 7;
  return name == "float8_e5m2" ? 57344 : 448;
}

std::string Code::encoded(const std::string& value) const {
  if (name == "int8") return fmt::format("rint({}).cast(`int8`)", value);
  if (name == "int4") return fmt::format("(min(max(rint({}), -8), 7).cast(`int32`) + 8)", value);
  const int fraction = name == "float8_e5m2" ? 2 : 3;
  const int bias = name == "float8_e5m2" ? 15 : 7;
  const int dropped = 23 - fraction;
  const std::string size = fmt::format("min(abs({}), {})", value, literal(largest()));
  const std::string bits = size + ".bitcast(`int32`)";
  // Just under half of the last place, and one more for an odd number, rounds ties to even.
  const std::string normal =
      fmt::format("(({0} + {1} + bitwise_and({0} >> {2}, 1)) >> {2}) - {3}", bits,
                  (1 << (dropped - 1)) - 1, dropped, (127 - bias) << fraction);
  const std::string subnormal =
      fmt::format("rint({} * {}).cast(`int32`)", size, 1 << (bias - 1 + fraction));
  return fmt::format(
      "bitwise_or(127 if {0} != {0} else ({1} if {2} < {3} else {4}),"
      " bitwise_and({0}.bitcast(`int32`) >> 24, 128)).cast(`uint8`)",
      value, subnormal, size, literal(std::ldexp(1, 1 - bias)), normal);
}

std::string Code::decoded(const std::string& stored) const {
  if (name == "int8") return stored + ".cast(`float32`)";
  if (name == "int4") return fmt::format("({} - 8).cast(`float32`)", stored);
  // Both go by way of float16, whose subnormals cost nothing.
  const auto from_half = [](const std::string& bits) {
    return fmt::format("({}).cast(`uint16`).bitcast(`float16`).cast(`float32`)", bits);
  };
  const std::string wide = stored + ".cast(`int8`).cast(`int16`)";
  if (name == "float8_e5m2") return from_half(wide + " << 8");
  // Adding one to a NaN's seven bits carries into the top of the exponent.
  const std::string moved = fmt::format("({} << 7)", wide);
  return fmt::format(
      "({} * 256)",
      from_half(fmt::format(
          "bitwise_xor({0}, bitwise_and({0} + const(128, `int16`), const(16384, `int16`)))",
          moved)));
}

void write_blocks(Definition& d, int64_t block) {
  d.let("block", block);
  d.write(R"(
    blocks[B] = (ends[B] - starts[B] + {block} - 1) // {block} * valid[]
    passed[B] = cumsum(blocks[B], B)
    before[W] +=! (passed[B] <= W).cast(`int32`) where W in min({total} // {block} + {segments}, {total})
    used[W] = (before[W] < {segments}).cast(`int32`)
    segment[W] = min(before[W], {segments} - 1)
    offset[W] = (W - passed[segment[W]] + blocks[segment[W]]) * {block} * used[W]
    owner[T] +=! (ends[B] <= T).cast(`int32`) where T in {total}
    place[T] = (passed[owner[T]] - blocks[owner[T]]) * {block} + T - starts[owner[T]]
               if owner[T] < {segments} and valid[] else -1)");
}

}  // namespace einforge::ops
