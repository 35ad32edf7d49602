// Softmax and the normalisations.

#include <fmt/ranges.h>

#include <limits>

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

void define_softmax(Definition& d) {
  const Given& input = d.floats("input");
  d.let_around(input, d.dim("dim", input));
  d.let("x", "input[{A}J, {Z}].up_cast()");
  d.write(R"(
    top[{A}{Z}] >=! {x}
    e[{A}J, {Z}] = exp({x} - top[{A}{Z}])
    total[{A}{Z}] +=! e[{A}J, {Z}])");
  if (d.name() == "softmax") {
    d.give("y[{A}J, {Z}] = (e[{A}J, {Z}] / total[{A}{Z}]).cast(input.dtype())");
    return;
  }
  d.write("logarithm[{A}{Z}] = log(total[{A}{Z}])");
  d.give("y[{A}J, {Z}] = ({x} - top[{A}{Z}] - logarithm[{A}{Z}]).cast(input.dtype())");
}

/// With "weight" and "bias" at {F}, where they are given.
std::string with_affine(const Definition& d, std::string value) {
  if (d.has("weight")) value += " * " + d.floats("weight").name() + "[{F}].up_cast()";
  if (d.offers("bias")) value += " + " + d.floats("bias").name() + "[{F}].up_cast()";
  return "(" + value + ").cast(input.dtype())";
}

/// Says what {F}, {x} and {count} are.
void let_features(Definition& d) {
  const Given& input = d.floats("input");
  const std::vector<int64_t> shape = d.integers("normalized_shape");
  const int count = static_cast<int>(shape.size());
  std::vector<int64_t> own;
  double elements = 1;
  for (int i = -count; i < 0; ++i)
    elements *= static_cast<double>(own.emplace_back(input.fixed(i)));
  if (own != shape || shape.empty()) {
    fail("'normalized_shape': expected the last dimensions of 'input', [{}], got [{}]",
         fmt::join(own, ", "), fmt::join(shape, ", "));
  }
  d.let("F", axes("F", count));
  d.let("x", "input[{R}{F}].up_cast()");
  d.let("count", literal(elements));
}

void define_layer_norm(Definition& d) {
  let_features(d);
  d.let("eps", literal(d.real("eps")));
  d.write(R"(
    sum[{R}] +=! {x}
    mean[{R}] = sum[{R}] / {count}
    squares[{R}] +=! ({x} - mean[{R}]) ** 2
    gain[{R}] = rsqrt(squares[{R}] / {count} + {eps}))");
  d.give("y[{R}{F}] = " + with_affine(d, "({x} - mean[{R}]) * gain[{R}]"));
}

void define_rms_norm(Definition& d) {
  let_features(d);
  const double least = d.tensor("input").dtype() == "float64"
                           ? std::numeric_limits<double>::epsilon()
                           : std::numeric_limits<float>::epsilon();
  d.let("eps", literal(d.has("eps") ? d.real("eps") : least));
  d.write(R"(
    squares[{R}] +=! {x} ** 2
    gain[{R}] = rsqrt(squares[{R}] / {count} + {eps}))");
  d.give("y[{R}{F}] = " + with_affine(d, "{x} * gain[{R}]"));
}

void define_group_norm(Definition& d) {
  const Given& input = d.floats("input");
  const int64_t groups = d.integer("num_groups", 1);
  const int64_t channels = input.fixed(1);
  if (channels % groups != 0 || channels == 0)
    fail("'num_groups': {} does not divide the {} channels", groups, channels);
  std::string count = std::to_string(channels / groups);
  for (int i = 2; i < input.rank(); ++i) count += " * " + input.extent(i);
  d.let("groups", groups);
  d.let("share", channels / groups);
  d.let("count", "(" + count + ")");
  d.let("eps", literal(d.real("eps")));
  d.let("X", axes("X", input.rank() - 2));
  d.let("F", "C");
  d.let("x", "input[B, G * {share} + C, {X}].up_cast()");
  d.write(R"(
    sum[B, G] +=! {x} where G in {groups}, C in {share}
    mean[B, G] = sum[B, G] / {count}
    squares[B, G] +=! ({x} - mean[B, G]) ** 2 where C in {share}
    gain[B, G] = rsqrt(squares[B, G] / {count} + {eps}))");
  d.give("y[B, C, {X}] = " +
         with_affine(
             d, "(input[B, C, {X}].up_cast() - mean[B, C // {share}]) * gain[B, C // {share}]"));
}

}  // namespace

std::vector<Schema> norms_operators() {
  const std::vector<Parameter> along{tensor("input", "~size+:16 . @"), integer("dim", -1)};
  const Parameter input = tensor("input", "* features+");
  const Parameter weight = tensor("weight", "features+").optional();
  return {
      {"softmax", define_softmax, along},
      {"log_softmax", define_softmax, along},
      {.name = "layer_norm",
       .define = define_layer_norm,
       .parameters = {input, integers("normalized_shape"), weight,
                      tensor("bias", "features+").optional(), real("eps", 1e-5)},
       .features = "normalized_shape"},
      {.name = "rms_norm",
       .define = define_rms_norm,
       .parameters = {input, integers("normalized_shape"), weight, real("eps").optional()},
       .features = "normalized_shape"},
      {"group_norm",
       define_group_norm,
       {tensor("input", "~batch channels space+"), integer("num_groups"),
        tensor("weight", "channels").optional(), tensor("bias", "channels").optional(),
        real("eps", 1e-5)}},
  };
}

}  // namespace einforge::ops
