#include "arith/evaluate.h"

#include <limits>

#include "ir/print.h"
#include "support/error.h"

namespace einforge::arith {
namespace {

using ir::Op;

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

bool overflows(Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == Op::Add) return __builtin_add_overflow(a, b, &result);
  if (op == Op::Sub) return __builtin_sub_overflow(a, b, &result);
  if (op == Op::Mul) return __builtin_mul_overflow(a, b, &result);
  if (op == Op::Div || op == Op::FloorDiv) return a == kLowest && b == -1;
  if (op == Op::Shl && a != 0 && b > 0) {
    return b > 62 || __builtin_mul_overflow(a, int64_t{1} << b, &result);
  }
  return false;
}

bool is_binary(Op op) { return op >= Op::Add && op <= Op::Shr && op != Op::Not; }

}  // namespace

Evaluator::Evaluator(const ir::Exprs& variables, std::span<const int64_t> values) {
  ensure(variables.size() == values.size(), "each variable has one value");
  for (size_t i = 0; i < values.size(); ++i) known_.emplace(variables[i], values[i]);
}

std::optional<int64_t> Evaluator::operator()(const ir::Expr& e) {
  if (const auto value = ir::as_int(e)) return value;
  if (const auto found = known_.find(e); found != known_.end()) return found->second;
  const auto value = compute(e);
  known_.emplace(e, value);
  return value;
}

std::optional<int64_t> Evaluator::compute(const ir::Expr& e) {
  const Op op = e.op();
  const ir::Type type = e.type();
  const bool is_abs = op == Op::Math && e->math_fn() == ir::MathFn::Abs;
  const bool is_choice = op == Op::Select || op == Op::Guard;
  if (type.is_float() ||
      !(is_binary(op) || is_choice || is_abs || op == Op::Cast || op == Op::Not)) {
    internal_error(fmt::format("{} has no value before the kernel runs", ir::to_string(e)));
  }

  const auto a = (*this)(e[0]);
  if (!a) return std::nullopt;
  if (is_choice) return (*this)(e[*a != 0 ? 1 : 2]);
  if (op == Op::Not) return *a == 0 ? 1 : 0;
  if (op == Op::Cast) return type.is_bool() ? static_cast<int64_t>(*a != 0) : ir::wrap_to(type, *a);
  if (is_abs) {
    if (type.is_index() && *a == kLowest) return std::nullopt;
    return type.is_signed() && *a < 0 ? ir::fold_integers(Op::Sub, type, 0, *a) : *a;
  }

  const auto b = (*this)(e[1]);
  if (!b || (type.is_index() && overflows(op, *a, *b))) return std::nullopt;
  return ir::fold_integers(op, e[0].type(), *a, *b);
}

}  // namespace einforge::arith
