#include "comm/arithmetic.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "driver/compile.h"
#include "frontend/einsum.h"
#include "runtime/dtype.h"

namespace einforge::comm {
namespace {

struct Recipe {
  std::string backend;
  uint8_t code, bits;
  Op op;
  int parts;
  int64_t width = 0;  ///< Of a norm's rows; 0 for a plain combination.
  double eps = 0;

  auto operator<=>(const Recipe&) const = default;
};

/// A balanced tree, whose depth stays small for any number of ranks.
std::string combined(Op op, int begin, int end, const std::string& load) {
  if (end - begin == 1) return fmt::format("x{}{}", begin, load);
  const int middle = (begin + end) / 2;
  const std::string left = combined(op, begin, middle, load);
  const std::string right = combined(op, middle, end, load);
  if (op == Op::Sum || op == Op::Prod)
    return fmt::format("({} {} {})", left, op == Op::Sum ? '+' : '*', right);
  return fmt::format("{}({}, {})", op == Op::Max ? "max" : "min", left, right);
}

frontend::EinsumProgram program_of(const Recipe& recipe) {
  const std::string dtype = runtime::dtype_name({recipe.code, recipe.bits, 1});
  const bool is_narrow_float = recipe.bits == 16 && dtype.find("float") != std::string::npos;
  const std::string widen = is_narrow_float ? ".cast(`float32`)" : "";
  const bool is_norm = recipe.width > 0;
  const std::string type =
      is_norm ? fmt::format("{}[rows:16, {}]", dtype, recipe.width) : dtype + "[count:16384]";
  frontend::EinsumProgram program;
  for (int part = 0; part < recipe.parts; ++part)
    program.inputs.push_back(frontend::parse_declaration(fmt::format("x{}", part), type));
  const std::string total = fmt::format(
      "{}.cast(`{}`)", combined(recipe.op, 0, recipe.parts, (is_norm ? "[R, C]" : "[I]") + widen),
      dtype);
  program.text = "y[I] = " + total;
  if (!is_norm) return program;

  program.inputs.push_back(frontend::parse_declaration("residual", type));
  program.inputs.push_back(
      frontend::parse_declaration("weight", fmt::format("{}[{}]", dtype, recipe.width)));
  program.outputs = {"y", "h"};
  program.text = fmt::format(R"(
    h[R, C] = {0} + residual[R, C]
    squares[R] +=! h[R, C]{1} ** 2
    gain[R] = rsqrt(squares[R] / {2} + {3:.17e})
    y[R, C] = (h[R, C]{1} * gain[R] * weight[C]{1}).cast(`{4}`))",
                             total, widen, recipe.width, recipe.eps, dtype);
  return program;
}

/// The caller has the World's turn.
const runtime::Kernel& kernel_for(const Recipe& recipe) {
  static auto& kept = *new std::map<Recipe, std::shared_ptr<const driver::Compiled>>;
  std::shared_ptr<const driver::Compiled>& compiled = kept[recipe];
  if (!compiled) {
    const graph::Graph graph = frontend::build_graph(program_of(recipe));
    // The ranks have the other cores.
    compiled =
        driver::compile(driver::find_backend(recipe.backend), {.graph = graph, .threads = 1});
  }
  return compiled->kernel;
}

DLTensor view(Elements elements, void* data, std::span<int64_t> shape) {
  return {data, elements.device, static_cast<int>(shape.size()), elements.dtype, shape.data()};
}

std::vector<Argument> views(Elements elements, std::span<void* const> parts,
                            std::span<int64_t> shape) {
  std::vector<Argument> inputs;
  inputs.reserve(parts.size() + 2);
  for (void* part : parts) inputs.emplace_back(view(elements, part, shape));
  return inputs;
}

}  // namespace

Combination::Combination(Elements elements, Op op, int parts)
    : elements_(elements),
      kernel_(kernel_for({"cpu", elements.dtype.code, elements.dtype.bits, op, parts})) {}

void Combination::operator()(std::span<void* const> parts, void* result, int64_t count) const {
  const std::span shape(&count, 1);
  kernel_.call_into(views(elements_, parts, shape), std::array{view(elements_, result, shape)}, {});
}

Norm::Norm(Elements elements, const std::string& backend, int parts, int64_t width, double eps)
    : elements_(elements),
      width_(width),
      kernel_(kernel_for(
          {backend, elements.dtype.code, elements.dtype.bits, Op::Sum, parts, width, eps})) {}

void Norm::operator()(std::span<void* const> parts, const Rows& rows) const {
  std::array shape{rows.count, width_};
  std::vector<Argument> inputs = views(elements_, parts, shape);
  inputs.emplace_back(view(elements_, rows.residual, shape));
  inputs.emplace_back(view(elements_, rows.weight, std::span(shape).last(1)));
  kernel_.call_into(inputs,
                    std::array{view(elements_, rows.y, shape), view(elements_, rows.h, shape)}, {});
}

}  // namespace einforge::comm
