#include <algorithm>

#include "graph/analysis.h"
#include "graph/optimize.h"
#include "ir/traverse.h"
#include "plan/rewrite.h"

namespace einforge::plan {
namespace {

using graph::Axis;
using graph::Stage;
using ir::Expr;
using ir::Op;

/// The narrow value that `factor` widens, or null.
Expr narrow_source(const Expr& factor) {
  const bool widens = factor.op() == Op::Cast &&
                      factor[0].type().is_float() == factor.type().is_float() &&
                      !factor[0].type().is_bool() && factor[0].type().bits < factor.type().bits;
  return widens ? factor[0] : Expr();
}

bool holds_all_of(ir::Type slot, ir::Type value) {
  return slot == value || (slot.is_signed() && slot.bits > value.bits);
}

/// A signed value goes into an unsigned slot with half the range added, which a stage takes back.
bool needs_bias(ir::Type slot, ir::Type value) {
  return !slot.is_signed() && value.is_signed() && slot.bits == value.bits;
}

/// The `group` values of `narrow` that belong to word number `axis.var`. Zeros fill the last.
Expr word_of(const Expr& narrow, ir::Type slot, int group, const Axis& axis) {
  const ir::Type unsigned_slot = slot.with_code(ir::TypeCode::UInt);
  Expr word = ir::constant(ir::kUInt32, 0);
  for (int j = 0; j < group; ++j) {
    const Expr position = axis.begin + axis.var * group + j;
    const Expr value =
        ir::guard(ir::lt(position, axis.end), ir::substitute(narrow, {{axis.var, position}}),
                  ir::constant(narrow.type(), 0));
    const Expr bits = ir::cast(ir::kUInt32, slot.is_float() ? ir::bitcast(unsigned_slot, value)
                                                            : ir::cast(unsigned_slot, value));
    word = ir::binary(Op::BitOr, word,
                      ir::binary(Op::Shl, bits, ir::constant(ir::kUInt32, int64_t{j} * slot.bits)));
  }
  return word;
}

}  // namespace

bool can_use_dot(const Stage& stage, const ir::DotInstruction& instruction, bool swap_factors) {
  if (stage.kind != graph::StageKind::Reduce || stage.reducer.kind != graph::ReducerKind::Sum ||
      stage.inner.empty() || stage.terms[0].op() != Op::Mul || instruction.is_halved ||
      stage.terms[0].type() != instruction.sum ||
      !std::ranges::all_of(stage.inner, [&](const Axis& a) { return is_rectangular(stage, a); })) {
    return false;
  }
  const Expr a = narrow_source(stage.terms[0][swap_factors ? 1 : 0]);
  const Expr b = narrow_source(stage.terms[0][swap_factors ? 0 : 1]);
  return a && b && holds_all_of(instruction.b, b.type()) &&
         (holds_all_of(instruction.a, a.type()) || needs_bias(instruction.a, a.type()));
}

std::string apply(graph::Graph& graph, const UseDot& dot) {
  Stage& stage = stage_named(graph, dot.stage);
  const auto table = ir::dot_instructions();
  require(dot.instruction >= 0 && dot.instruction < std::ssize(table) &&
              can_use_dot(stage, table[dot.instruction], dot.swap_factors),
          "'{}' cannot use that dot instruction", dot.stage);
  const ir::DotInstruction& instruction = table[dot.instruction];
  const Expr a = narrow_source(stage.terms[0][dot.swap_factors ? 1 : 0]);
  const Expr b = narrow_source(stage.terms[0][dot.swap_factors ? 0 : 1]);
  Axis& last = stage.inner.back();
  Expr a_word = word_of(a, instruction.a, instruction.group, last);
  const Expr b_word = word_of(b, instruction.b, instruction.group, last);

  std::optional<Stage> bias;
  if (needs_bias(instruction.a, a.type())) {
    const int64_t half = int64_t{1} << (instruction.a.bits - 1);
    int64_t sign_bits = 0;
    for (int j = 0; j < instruction.group; ++j) sign_bits |= half << (j * instruction.a.bits);
    a_word = ir::binary(Op::BitXor, a_word, ir::constant(ir::kUInt32, sign_bits));

    std::vector<Axis> axes = stage.axes;
    std::erase_if(axes, [&](const Axis& axis) { return !ir::contains(b, axis.var); });
    bias = graph::make_reduce(graph.fresh_name(dot.stage + ".bias"), axes, stage.inner,
                              stage.reducer, ir::cast(instruction.sum, within_bounds(b)));
    bias->results[0] = bias->results[0] * half;
    const Expr& sum = stage.reducer.state[0];
    stage.results = ir::substitute(stage.results,
                                   {{sum, sum - ir::load(bias->outputs[0], graph::vars_of(axes))}});
  }
  last = {last.var, ir::index(0), ir::ceil_div(last.end - last.begin, instruction.group)};
  stage.terms = {ir::dot(dot.instruction, ir::constant(instruction.sum, 0), a_word, b_word)};
  graph::simplify_stage(graph, stage);
  if (!bias) return {};
  std::string name = bias->name();
  insert_before(graph, dot.stage, std::move(*bias));
  return name;
}

}  // namespace einforge::plan
