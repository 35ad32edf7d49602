// The programs of QuantizedLinear, on weights as ops/gguf.h packs them.

#include <utility>

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "ops/gguf.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

/// Also says how row {N} finds block {B}.
const gguf::Format& let_weights(Definition& d) {
  const gguf::Format& format = gguf::format_named(d.text("format"));
  d.let("lanes", d.tensor("words").fixed(3));
  d.let("outputs", d.integer("outputs"));
  d.let("each", format.blocks);
  const auto part = [&](const char* word, const char* tensor, const char* block, int item) {
    d.let(word, spell("{}[{N} // {lanes}, {}, {}, {N} % {lanes}]", {tensor, block, item}));
  };
  part("scale", "scales", "{B} // {each}", 0);
  part("minimum", "scales", "{B} // {each}", 1);
  part("factor0", "factors", "{B}", 0);
  part("factor1", "factors", "{B}", 1);
  d.let("scale", "{scale}.cast(`float32`)");
  d.let("minimum", "{minimum}.cast(`float32`)");
  if (format.blocks > 1 && format.has_minimum) {
    d.let("scale", "({scale} * {factor0})");
    d.let("minimum", "(-{minimum} * {factor1})");
  }
  return format;
}

/// The four codes of a group, one in each byte.
std::string codes(const gguf::Format& format, const std::string& group) {
  const auto word = [](const std::string& number) {
    return spell("words[{N} // {lanes}, {B}, {}, {N} % {lanes}]", {number});
  };
  if (format.bits == 8) return word(group);
  std::string low =
      spell("bitwise_and({} >> {} // 4 * 4, 0x0f0f0f0f)", {word(group + " % 4"), group});
  if (format.bits == 4) return low;
  const std::string high = format.bits == 5
                               ? spell("bitwise_and({} >> {}, 0x01010101)", {word("4"), group})
                               : spell("bitwise_and({} >> {} % 4 * 2, 0x03030303)",
                                       {word("4 + " + group + " // 4"), group});
  return spell("bitwise_or({}, {} << 4)", {low, high});
}

/// Activations become bytes with a scale for each block, so that a block's products are integers.
void define_quantized_linear(Definition& d) {
  d.let("N", "N");
  d.let("B", "B");
  const gguf::Format& format = let_weights(d);
  const Given& input = d.floats("input");
  const int64_t blocks = d.tensor("words").fixed(1);
  if (input.fixed(-1) != blocks * gguf::kBlock)
    fail("'input' has {} features, but the weights take {}", input.fixed(-1),
         blocks * gguf::kBlock);
  if (d.has("residual") && d.floats("residual").fixed(-1) != d.integer("outputs"))
    fail("'residual' has {} features, but the result has {}", d.tensor("residual").fixed(-1),
         d.integer("outputs"));
  const int parts = format.is_halved() ? 2 : 1;
  d.let("blocks", blocks);
  d.let("parts", parts);
  d.let("offset", -format.offset);
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
  d.write(R"(
    x[{R}K] = input[{R}K].cast(`float32`)
    peak[{R}B] >=! abs(x[{R}B * 32 + J]) where B in {blocks}, J in 32
    step[{R}B] = peak[{R}B] / 127
    gain[{R}B] = 1 / step[{R}B] if step[{R}B] > 1e-38 else 0
    whole[{R}B, J] = (x[{R}B * 32 + J] * gain[{R}B] + 12582912.0).bitcast(`int32`) - 0x4b400000 where J in 32
    total[{R}B, U] +=! whole[{R}B, U * (32 // {parts}) + J] where U in {parts}, J in 32 // {parts}
    base[{R}B, U] = total[{R}B, U] * {offset}
    bytes[{R}B, G] = bitwise_or(
        bitwise_or(bitwise_and(whole[{R}B, G * 4], 255), bitwise_and(whole[{R}B, G * 4 + 1], 255) << 8),
        bitwise_or(bitwise_and(whole[{R}B, G * 4 + 2], 255) << 16, whole[{R}B, G * 4 + 3] << 24)) where G in 8)");
  std::vector<std::string> sums;
  for (int part = 0; part < parts; ++part) {
    std::string sum = format.offset == 0 ? "0" : spell("base[{R}B, {}]", {part});
    for (int g = part * 8 / parts; g < (part + 1) * 8 / parts; ++g)
      sum = spell("dot4({}, bytes[{R}B, {}], {})", {codes(format, std::to_string(g)), g, sum});
    sums.push_back(format.is_halved() ? sum + (part == 0 ? " * {factor0}" : " * {factor1}") : sum);
  }
  d.let("term", "(" + joined(sums, " + ") + ").cast(`float32`) * ({scale} * step[{R}B])");
  if (format.has_minimum) {
    d.write("mass[{R}B] = total[{R}B, 0] * step[{R}B]");
    d.let("term", "{term} + {minimum} * mass[{R}B]");
  }
  d.write("sum[{R}N] +=! {term} where N in {outputs}, B in {blocks}");
  give_product(d, "{R}N", "sum[{R}N]", input.dtype());
}

void define_quantized_rows(Definition& d) {
  d.indices("ids");
  d.let("N", "row[{R}]");
  d.let("B", "(K // 32)");
  const gguf::Format& format = let_weights(d);
  d.let("known", d.check("ids[{R}]", "{outputs}", "'ids' names a row that the weights lack"));
  std::string value = spell("(bitwise_and({} >> K % 4 * 8, 255) - {}) * {scale}",
                            {codes(format, "(K // 4 % 8)"), format.offset});
  if (format.is_halved()) value += " * ({factor0} if K % 32 < 16 else {factor1})";
  if (format.has_minimum) value += " + {minimum}";
  d.write("row[{R}] = ids[{R}].cast(`int32`) if {known} else 0");
  d.give("y[{R}K] = " + value + " where K in words.val(1) * 32");
}

}  // namespace

std::vector<Schema> gguf_operators() {
  const auto with_weights = [](Parameter first, const std::vector<Parameter>& rest) {
    std::vector<Parameter> all{std::move(first),       tensor("words", ".+"),
                               tensor("scales", ".+"), tensor("factors", ".+").optional(),
                               text("format"),         integer("outputs")};
    for (Parameter& packed : std::span(all).subspan(1, 3)) packed.is_frozen = true;
    all.insert(all.end(), rest.begin(), rest.end());
    return all;
  };
  return {
      {"QuantizedLinear",
       define_quantized_linear,
       with_weights(tensor("input", "* ."),
                    {tensor("bias", ".").optional(), text("activation").optional(),
                     tensor("residual", "* .").optional()}),
       kRows,
       {{1, 1}, {0, 64}}},
      {"QuantizedLinear_embedding", define_quantized_rows, with_weights(tensor("ids", "*"), {})},
  };
}

}  // namespace einforge::ops
