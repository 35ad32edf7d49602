// Arithmetic, activations and RoPE.

#include <algorithm>

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

/// As in PyTorch, a number or a tensor of rank 0 does not widen the other side.
void define_arithmetic(Definition& d) {
  const Given& a = d.tensor("input");
  const Given& b = d.tensor("other");
  const auto is_float = [](const Given& tensor) {
    return tensor.dtype().find("float") != std::string::npos;
  };
  const bool divides = d.name() == "div";
  const int rank = std::max(a.rank(), b.rank());
  const auto read = [&](const Given& tensor) {
    const bool becomes_float = !is_float(tensor) && divides && !is_float(a) && !is_float(b);
    return spell("{}[{}].{}", {tensor.name(), broadcast_axes(tensor, 0, rank),
                               becomes_float ? "cast(`float32`)" : "up_cast()"});
  };
  const Given& leader = a.rank() == 0 && b.rank() > 0 ? b : a;
  const Given& other = &leader == &a ? b : a;
  const bool keeps_dtype =
      is_float(leader)
          ? other.rank() == 0 || !is_float(other) || a.dtype() == b.dtype()
          : !divides && !is_float(other) && (other.rank() == 0 || a.dtype() == b.dtype());
  const char* sign = divides ? "/" : (d.name() == "mul" ? "*" : (d.name() == "add" ? "+" : "-"));
  d.give(spell("y[{}] = ({} {} {}){}{}", {axes("A", rank), read(a), sign, read(b),
                                          keeps_dtype ? ".cast(" + leader.name() + ".dtype())" : "",
                                          broadcast_extents({&a, &b}, 0, rank)}));
}

void define_cast(Definition& d) {
  const Given& input = d.tensor("input");
  d.let("x", input.fp8.empty() ? "input[{R}]" : Code{input.fp8}.decoded("input[{R}]"));
  d.give("y[{R}] = {x}.cast(`" + d.dtype("dtype", "") + "`)");
}

std::string activation_of(const Definition& d) {
  const std::string_view name = d.name().substr(0, d.name().find('_'));
  const bool is_rough =
      d.offers("approximate") && d.choice("approximate", {"none", "tanh"}) == "tanh";
  return is_rough ? "gelu_tanh" : std::string(name);
}

void define_activation(Definition& d) {
  d.floats("input");
  d.give("y[{R}] = " + activated(activation_of(d), "input[{R}].up_cast()") +
         ".cast(input.dtype())");
}

void define_gated(Definition& d) {
  const int64_t width = d.floats("input").fixed(-1);
  if (width % 2 != 0) fail("'input': expected an even last dimension, got {}", width);
  d.let("half", width / 2);
  d.let("gate", activated(activation_of(d), "input[{R}C].up_cast()"));
  d.give(
      "y[{R}C] = ({gate} * input[{R}{half} + C].up_cast()).cast(input.dtype()) where C in {half}");
}

void define_apply_rotary_emb(Definition& d) {
  const int64_t depth = d.floats("x").fixed(3);
  d.indices("seqlen_offsets");
  d.let("turned", rotated(d, "x[B, T, H, ", depth, "cos", "sin",
                          d.element("seqlen_offsets", "B") + " + T", d.flag("interleaved")));
  d.give("y[B, T, H, D] = {turned}.cast(x.dtype())");
}

}  // namespace

std::vector<Schema> pointwise_operators() {
  const Parameter approximate = text("approximate", "none");
  Parameter elements = tensor("input", "*");
  elements.dims[0].sample = 1 << 16;
  std::vector<Schema> all{
      {"cast", define_cast, {elements, text("dtype")}},
      {"gelu", define_activation, {elements, approximate}},
      {"silu_and_mul", define_gated, {tensor("input", "* .")}},
      {"gelu_and_mul", define_gated, {tensor("input", "* ."), approximate}},
      {"apply_rotary_emb",
       define_apply_rotary_emb,
       {tensor("x", "~batch ~tokens:64 . ."), tensor("cos", "~positions:1024 angles"),
        tensor("sin", "~positions angles"), flag("interleaved"),
        number("seqlen_offsets", "~batch", 0)}},
  };
  for (const char* name : {"relu", "silu", "sigmoid", "tanh"})
    all.push_back({name, define_activation, {elements}});
  for (const char* name : {"add", "sub", "mul", "div"}) {
    all.push_back({.name = name,
                   .define = define_arithmetic,
                   .parameters = {number("input", "~size+:1024"), number("other", "~size+:1024")},
                   .broadcasts = true});
  }
  return all;
}

}  // namespace einforge::ops
