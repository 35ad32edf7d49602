#include "frontend/value.h"

#include <algorithm>
#include <cmath>

#include "frontend/index_ranges.h"
#include "frontend/limits.h"
#include "frontend/source.h"

namespace einforge::frontend {
namespace {

using ir::Type;

WideInt least(Type type) { return type.is_signed() ? -(WideInt{1} << (type.bits - 1)) : 0; }
WideInt most(Type type) { return (WideInt{1} << (type.bits - (type.is_signed() ? 1 : 0))) - 1; }

Type type_of(const Number& number) {
  if (number.is_real) return ir::kFloat32;
  for (const Type type : {ir::kInt32, ir::kInt64, ir::kUInt64}) {
    if (holds(type, number)) return type;
  }
  refuse("{} is too large for any integer type", to_string(number));
}

Type promote(Type a, Type b) {
  if (a.is_float() != b.is_float()) return a.is_float() ? a : b;
  if (a.code == b.code || a.is_float()) {
    if (a.bits == b.bits) return a == b ? a : ir::kFloat32;
    return a.bits > b.bits ? a : b;
  }
  if (b.is_signed()) std::swap(a, b);
  if (b.bits == 64) {
    refuse("no integer type holds both {} and uint64; cast one of them", to_string(a));
  }
  return {ir::TypeCode::Int, std::max(a.bits, static_cast<uint16_t>(2 * b.bits))};
}

}  // namespace

ir::Expr Value::as_exact() const {
  if (!literal) return expr.type().is_index() ? expr : ir::Expr();
  if (!literal->is_integer_in(-IndexRanges::kLimit, IndexRanges::kLimit)) return {};
  return ir::index(static_cast<int64_t>(literal->integer));
}

Type Value::type() const {
  if (literal) return type_of(*literal);
  if (wrapped) return wrapped.type();
  if (is_condition()) return ir::kInt8;
  return expr.type().is_index() ? ir::kInt32 : expr.type();
}

Type Value::number_type() const {
  if (!custom.empty()) refuse("the custom type {} can only be copied and selected", custom);
  return type();
}

std::string Value::dtype_name() const { return custom.empty() ? to_string(type()) : custom; }

ir::Expr Value::as_condition() const {
  if (literal) return ir::boolean(literal->is_true());
  if (is_condition()) return expr;
  if (!custom.empty()) refuse("a value of the custom type {} is neither true nor false", custom);
  return ir::cast(ir::kBool, expr);
}

void check_depth(const Value& value) {
  for (const ir::Expr* e : {&value.expr, &value.wrapped}) {
    if (*e && (*e)->depth > kMaxDepth) {
      refuse("this expression chains more than {} operations; split it into statements", kMaxDepth);
    }
  }
}

Value constant_value(Type type, WideInt value) {
  const ir::Expr typed = literal_as(type, Number::whole(value));
  const ir::Expr exact = Value(Number::whole(typed->integer)).as_exact();
  if (type == ir::kInt32) return Value(exact);
  return type == ir::kInt64 && exact ? Value(exact, typed) : Value(typed);
}

ir::Expr literal_as(Type type, const Number& number) {
  if (type.is_float()) return ir::real(type, number.as_double());
  WideInt whole = number.integer;
  if (number.is_real) {
    const double bounded = std::isnan(number.real) ? 0 : std::clamp(number.real, -0x1p64, 0x1p64);
    whole = std::clamp(static_cast<WideInt>(bounded), least(type), most(type));
  }
  return ir::constant(type, static_cast<int64_t>(whole));
}

bool holds(Type type, const Number& number) {
  if (type.is_float()) return true;
  if (!number.is_real) return number.is_integer_in(least(type), most(type));
  return number.real == std::floor(number.real) && std::abs(number.real) <= 0x1p64 &&
         holds(type, Number::whole(static_cast<WideInt>(number.real)));
}

Type promote(const Value& a, const Value& b) {
  for (const auto& [literal, other] : {std::pair{&a.literal, &b}, std::pair{&b.literal, &a}}) {
    if (!*literal || (*literal)->is_real || other->literal) continue;
    // No type of the literal's own would do beside these.
    const Type type = other->number_type();
    if ((type.is_float() || type == ir::kUInt64) && holds(type, **literal)) return type;
  }
  return promote(a.number_type(), b.number_type());
}

Type promote_weakly(const Value& a, const Value& b) {
  if (a.literal && !b.literal && holds(b.number_type(), *a.literal)) return b.type();
  if (b.literal && !a.literal && holds(a.number_type(), *b.literal)) return a.type();
  return promote(a, b);
}

Type widened(Type type) {
  if (type.bits >= 32) return type;
  return type.is_float() ? ir::kFloat32 : ir::kInt32;
}

}  // namespace einforge::frontend
