#include "plan/cases.h"

#include <algorithm>

#include "ir/traverse.h"

namespace einforge::plan {

using ir::Expr;
using ir::Op;

Expr by_cases(const Expr& axis, const ir::Exprs& cases) {
  Expr value = cases.back();
  for (int64_t i = std::ssize(cases) - 1; i-- > 0;)
    value = ir::select(ir::eq(axis, ir::index(i)), cases[i], value);
  return value;
}

std::optional<int> case_axis(const graph::Stage& stage) {
  constexpr int64_t kMaxCases = 64;
  const Expr shortcut = shortcut_of(stage);
  if (!shortcut && (stage.kind != graph::StageKind::Map || stage.results.size() != 1))
    return std::nullopt;
  for (int i = 0; i < std::ssize(stage.axes); ++i) {
    const graph::Axis& axis = stage.axes[i];
    const auto tests_axis = [&](const Expr& e) {
      return e.op() == Op::Select && e[0].op() == Op::Eq &&
             ir::collect({e[0]}, Op::Var) == ir::Exprs{axis.var};
    };
    int64_t count = 1;
    for (Expr rest = shortcut ? shortcut : stage.results[0]; tests_axis(rest); rest = Expr(rest[2]))
      ++count;
    if (count > 1 && count <= kMaxCases && ir::is_const(axis.end, count)) return i;
  }
  return std::nullopt;
}

Expr is_finite(const Expr& value) {
  return ir::lt(ir::math(ir::MathFn::Abs, {value}), ir::highest(value.type()));
}

Expr unless_finite(const Expr& shortcut, const Expr& state) {
  return ir::select(is_finite(shortcut), shortcut, state);
}

Expr shortcut_of(const graph::Stage& stage) {
  if (stage.kind != graph::StageKind::Reduce || stage.results.size() != 1) return {};
  const Expr& result = stage.results[0];
  const bool has_one =
      result.op() == Op::Select && result.type().is_float() &&
      result[2] == stage.reducer.state[0] &&
      result == unless_finite(result[1], stage.reducer.state[0]) &&
      !ir::contains_any(result[1], stage.reducer.state) &&
      // A check must fail whether or not its value is needed.
      std::ranges::none_of(stage.exprs(), [](const Expr& e) { return e->has_check; });
  return has_one ? result[1] : Expr();
}

graph::Stage usual_work(const graph::Stage& stage) {
  return {.outputs = stage.outputs, .axes = stage.axes, .results = {shortcut_of(stage)}};
}

}  // namespace einforge::plan
