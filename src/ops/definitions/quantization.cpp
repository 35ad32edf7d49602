// Quantising, and products with quantised weights.

#include <algorithm>

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

/// How each dimension is cut into blocks that share a scale.
struct Blocks {
  std::vector<std::string> of_scale;  ///< The axes S0, ... of the scales.
  std::vector<std::string> members;   ///< Subscripts that cover the block at those.
  std::vector<std::string> at_point;  ///< The scale's subscripts for the point A0, ...
  std::vector<std::string> inside{"1"}, ranges;
  std::vector<std::string> counts;  ///< The shape of the scales.

  /// The last dimension holds `packing` values in each element.
  Blocks(const Definition& d, const Given& values, int64_t packing) {
    const std::vector<int64_t> sizes = d.integers("block", -1, -1);
    if (std::ssize(sizes) > values.rank() || std::ranges::count(sizes, 0) > 0)
      fail("'block': expected up to {} sizes, each positive or -1", values.rank());
    for (int i = 0; i < values.rank(); ++i) {
      const int64_t own = std::ssize(sizes) - values.rank() + i;
      const int64_t size = sizes.empty() ? -1 : (own < 0 ? 1 : sizes[own]);
      const int64_t factor = i + 1 == values.rank() ? packing : 1;
      const std::string extent = spell("({} * {})", {values.extent(i), factor});
      const std::string member = spell("S{} * {} + U{}", {i, size, i});
      members.push_back(size == -1 ? spell("U{}", {i}) : (size == 1 ? spell("S{}", {i}) : member));
      if (sizes.empty()) continue;
      of_scale.push_back(spell("S{}", {i}));
      at_point.push_back(size == -1 ? "0" : spell("A{} // {}", {i, size}));
      counts.push_back(size == -1 ? "1" : spell("({} + {}) // {}", {extent, size - 1, size}));
      if (size != 1) ranges.push_back(spell("S{} in {}", {i, counts.back()}));
      if (size <= 1) continue;
      inside.push_back(member + " < " + extent);
      ranges.push_back(spell("U{} in {}", {i, size}));
    }
  }
};

const std::string& code_name(const Definition& d) {
  return d.choice("dtype", {"int8", "int4", "float8_e4m3fn", "float8_e5m2"});
}

void define_quantize(Definition& d) {
  const Given& input = d.floats("input");
  const Code code{code_name(d)};
  const Blocks blocks(d, input, 1);
  d.let("S", listed(blocks.of_scale));
  d.let("A", axes("A", input.rank()));
  d.let("step", "step[" + listed(blocks.at_point) + "]");
  d.write(spell("peak[{S}] >=! abs(input[{}].cast(`float32`)) if {} else 0{}{}",
                {listed(blocks.members), joined(blocks.inside, " and "),
                 blocks.ranges.empty() ? "" : " where ", joined(blocks.ranges, ", ")}));
  d.write("step[{S}] = max(peak[{S}], 0) / " + literal(code.largest()));
  d.write("unit[{A}] = input[{A}].cast(`float32`) / ({step} if {step} != 0 else 1)");
  if (code.name == "int4") {
    if (input.fixed(-1) % 2 != 0)
      fail("'input': int4 needs an even last dimension, got {}", input.fixed(-1));
    d.let("O", axes("A", input.rank() - 1));
    d.give(spell(
        "values[{O}J] = ({} + {} * 16).cast(`uint8`) where J in {}",
        {code.encoded("unit[{O}J * 2]"), code.encoded("unit[{O}J * 2 + 1]"), input.fixed(-1) / 2}));
  } else {
    d.give("values[{A}] = " + code.encoded("unit[{A}]"));
  }
  d.give("scale[{S}] = step[{S}]");
}

void define_dequantize(Definition& d) {
  const Given& input = d.tensor("input");
  const Given& scale = d.floats("scale");
  const Code code = Code::of(d, input, code_name(d));
  if (code.name == "int8") d.of_dtype("input", {"int8"});
  const int64_t packing = code.name == "int4" ? 2 : 1;
  const Blocks blocks(d, input, packing);
  if (scale.rank() != std::ssize(blocks.counts))
    fail("'scale': expected {} dimensions for this 'block', got {}", blocks.counts.size(),
         scale.rank());
  std::string fits = "1";
  for (int i = 0; i < scale.rank(); ++i)
    fits += " and " + scale.extent(i) + " == " + blocks.counts[i];
  d.write("valid[] = " + d.check("0 if " + fits + " else 1", "1",
                                 "'scale' must have one element for each 'block'"));
  d.let("A", axes("A", input.rank()));
  d.let("O", axes("A", input.rank() - 1));
  d.let("J", spell("A{}", {input.rank() - 1}));
  d.let("stored", packing == 1
                      ? "input[{A}]"
                      : "bitwise_and(input[{O}{J} // 2].cast(`int32`) >> {J} % 2 * 4, 15)");
  d.give(spell(
      "y[{A}] = ({} * scale[{}].cast(`float32`)).cast(`{}`) if valid[] else 0 where {J} in {} * {}",
      {code.decoded("{stored}"), listed(blocks.at_point), d.dtype("out_dtype", "float32"),
       input.extent(-1), packing}));
}

/// A scale for all, or one for each row.
std::string scale_of(const Definition& d, const char* name, const std::string& row) {
  const Given& scale = d.floats(name);
  if (scale.rank() > 0 && scale.fixed(-1) != 1) fail("'{}': expected a last dimension of 1", name);
  return d.element(name, row + "0") + ".cast(`float32`)";
}

void define_w8a8_linear(Definition& d) {
  d.of_dtype("weight", {"int8"});
  std::string dtype = "float32";
  if (d.has("input_scale")) {
    d.of_dtype("input", {"int8"});
    d.let("x", "input[{R}K]");
    d.let("step", scale_of(d, "input_scale", "{R}"));
  } else {
    dtype = d.floats("input").dtype();
    d.let("x", "whole[{R}K]");
    d.let("step", "step[{R}]");
    d.write(R"(
      peak[{R}] >=! abs(input[{R}K].cast(`float32`))
      step[{R}] = max(peak[{R}], 0) / 127
      whole[{R}K] = rint(input[{R}K].cast(`float32`) / (step[{R}] if step[{R}] != 0 else 1)).cast(`int8`))");
  }
  d.write("sum[{R}N] +=! {x}.cast(`int32`) * weight[N, K].cast(`int32`)");
  give_product(d, "{R}N", "(sum[{R}N] * {step} * " + scale_of(d, "weight_scale", "N, ") + ")",
               dtype);
}

void define_w4a16_linear(Definition& d) {
  const Given& input = d.floats("input");
  const int64_t pairs = d.of_dtype("weight", {"uint8"}).fixed(1);
  const int64_t groups = d.floats("weight_scale").fixed(1);
  if (input.fixed(-1) != 2 * pairs)
    fail("'input' has {} features, but 'weight' takes {}", input.fixed(-1), 2 * pairs);
  if (groups == 0 || pairs == 0 || pairs % groups != 0)
    fail("'weight_scale': {} groups do not divide the {} bytes of a row of 'weight'", groups,
         pairs);
  d.let("each", pairs / groups);
  d.let("zero", d.has("zero") ? "zero[N, G].cast(`float32`)" : "8");
  const auto weight = [](const char* shift) {
    return spell(
        "(bitwise_and(weight[N, G * {each} + J].cast(`int32`) >> {}, 15).cast(`float32`) - {zero})",
        {shift});
  };
  d.let("scale", "weight_scale[N, G].cast(`float32`)");
  if (d.sample("rows") > 1) {
    d.write("sum[{R}N] +=! input[{R}U + (G * {each} + J) * 2].cast(`float32`) * (" +
            weight("U * 4") + " * {scale}) where U in 2, J in {each}");
  } else {
    // With no rows to share a weight, each byte is fetched once for both of its halves.
    d.write("sum[{R}N] +=! (input[{R}(G * {each} + J) * 2].cast(`float32`) * " + weight("0") +
            " + input[{R}(G * {each} + J) * 2 + 1].cast(`float32`) * " + weight("4") +
            ") * {scale} where J in {each}");
  }
  give_product(d, "{R}N", "sum[{R}N]", input.dtype());
}

}  // namespace

std::vector<Schema> quantization_operators() {
  const Parameter block = integers("block", std::vector<int64_t>{});
  const Parameter bias = tensor("bias", "columns").optional();
  const Parameter activation = text("activation").optional();
  const Parameter out_dtype = text("out_dtype").optional();
  return {
      {"quantize",
       define_quantize,
       {tensor("input", "~size+:128 ."), text("dtype", "int8"), block}},
      {"dequantize",
       define_dequantize,
       {tensor("input", "~size+:128 ."), number("scale", "~scales+:128 ."), text("dtype", "int8"),
        block, out_dtype}},
      {"w8a8_linear",
       define_w8a8_linear,
       {tensor("input", "* depth"), tensor("weight", "columns depth"),
        number("weight_scale", "columns ."), number("input_scale", "* .").optional(), bias,
        activation, out_dtype},
       kRows,
       row_classes()},
      {"w4a16_linear",
       define_w4a16_linear,
       {tensor("input", "* ."), tensor("weight", "columns ."),
        tensor("weight_scale", "columns groups"), tensor("zero", "columns groups").optional(), bias,
        activation},
       kRows,
       row_classes()},
  };
}

}  // namespace einforge::ops
