#include "frontend/arithmetic.h"

#include <algorithm>
#include <utility>

#include "frontend/source.h"

namespace einforge::frontend {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;

/// Up to here, multiplying is as accurate as a function must be.
constexpr int kLargestMultipliedPower = 4;

bool is_computed(const Expr& e) {
  const Op op = e.op();
  return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div || op == Op::Math ||
         op == Op::Call;
}

void need_integers(std::string_view op, const Value& a, const Value& b) {
  if (a.number_type().is_integer() && b.number_type().is_integer()) return;
  refuse("'{}' needs integers, but has {} and {}{}", op, a.dtype_name(), b.dtype_name(),
         op == "%" ? "; for floats there are fmod and remainder" : "");
}

Expr multiplied(Expr base, WideInt exponent) {
  Expr result;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result = result ? result * base : base;
    if (exponent > 1) base = base * base;
  }
  return result ? result : ir::constant(base.type(), 1);
}

/// Wraps as repeated multiplication does. A negative power truncates, as division does.
Expr integer_power(const Expr& base, const Expr& exponent) {
  const Type type = base.type();
  const Expr zero = ir::constant(type, 0);
  const Expr one = ir::constant(type, 1);
  Expr result = one;
  Expr square = base;
  for (int bit = 0; bit < type.bits; ++bit) {
    const Expr mask = ir::constant(type, static_cast<int64_t>(uint64_t{1} << bit));
    const Expr is_set = ir::ne(ir::binary(Op::BitAnd, exponent, mask), zero);
    result = result * ir::select(is_set, square, one);
    square = square * square;
  }
  if (!type.is_signed()) return result;
  const Expr is_unit = ir::logical_or(ir::eq(base, one), ir::eq(base, ir::constant(type, -1)));
  return ir::select(ir::logical_or(ir::le(zero, exponent), is_unit), result, zero);
}

Expr lazily(const Expr& condition, const Expr& a, const Expr& b) {
  return a->has_load || b->has_load ? ir::guard(condition, a, b) : ir::select(condition, a, b);
}

}  // namespace

Expr both(const Expr& a, const Expr& b) {
  return b->has_load ? ir::guard(a, b, ir::boolean(false)) : ir::logical_and(a, b);
}

Expr either(const Expr& a, const Expr& b) {
  return b->has_load ? ir::guard(a, ir::boolean(true), b) : ir::logical_or(a, b);
}

Expr Arithmetic::as_element(const Value& value) {
  return value.custom.empty() ? as_type(value.type(), value) : value.expr;
}

Expr Arithmetic::as_index(const Value& value) {
  if (const Expr exact = value.as_exact()) {
    ranges_.require_no_overflow(exact, requirements_);
    return exact;
  }
  if (!value.number_type().is_integer()) {
    refuse("an integer is needed here, but this is {}; use floor(...) or .cast(`int32`)",
           value.dtype_name());
  }
  if (value.literal) refuse("{} is too large for an index", to_string(*value.literal));
  return ir::cast(ir::kIndex, as_element(value));
}

Expr Arithmetic::as_type(Type type, const Value& value) {
  if (value.literal) return literal_as(type, *value.literal);
  const Type own = value.number_type();
  if (value.wrapped) return ir::cast(type, value.wrapped);
  // An axis or a size is not arithmetic, so it need not wrap on its way to a wider type.
  const bool keeps_width = ranges_.is_size(value.expr) || type.bits == 64;
  const bool is_direct = value.expr.type().is_index() && !ranges_.fits_int32(value.expr);
  return ir::cast(type, keeps_width && is_direct ? value.expr : ir::cast(own, value.expr));
}

Expr Arithmetic::convert(Type type, const Value& value) {
  if (type == ir::kFloat64 && value.expr && value.expr.type() == ir::kFloat32 &&
      is_computed(value.expr)) {
    warn(Warning::SinglePrecision,
         "float32 arithmetic feeds float64 here, and gives it only 7 digits; cast its operands "
         "to float64");
  }
  return as_type(type, value);
}

Value Arithmetic::cast(Type type, const Value& value) {
  if (type.is_bool()) return Value(value.as_condition());
  if (value.literal) {
    const Expr typed = literal_as(type, *value.literal);
    return type.is_float() ? Value(typed) : constant_value(type, typed->integer);
  }
  if (type == value.number_type()) return value;
  if (type == ir::kInt64 && value.as_exact() && !value.wrapped) {
    return Value(value.expr, ir::cast(type, value.expr));
  }
  return Value(as_type(type, value));
}

Value Arithmetic::index_or_typed(const Expr& exact, Type type, const Value& a, const Value& b,
                                 const std::function<Expr()>& typed) {
  if (!exact || (type != ir::kInt32 && type != ir::kInt64)) return Value(typed());
  const auto is_small = [&](const Value& v) {
    return !v.wrapped && ranges_.fits_int32(v.as_exact());
  };
  if (type == ir::kInt32 && is_small(a) && is_small(b) && ranges_.fits_int32(exact)) {
    return Value(exact);
  }
  return Value(exact, typed());
}

Expr Arithmetic::exact_result(Op op, const Expr& a, const Expr& b) {
  if (!a || !b) return {};
  const double x = ranges_.magnitude(a).sampled;
  const double y = ranges_.magnitude(b).sampled;
  if ((op == Op::Mul ? x * y : x + y) > IndexRanges::kLimit) return {};
  if (op == Op::Div && ranges_.is_nonnegative(a) && ranges_.is_nonnegative(b)) op = Op::FloorDiv;
  return ir::binary(op, a, b);
}

Value Arithmetic::apply(Op op, Type type, const Value& a, const Value& b) {
  return index_or_typed(exact_result(op, a.as_exact(), b.as_exact()), type, a, b, [&] {
    const Expr left = convert(type, a);
    return ir::binary(op, left, convert(type, b));
  });
}

Value Arithmetic::unary(std::string_view op, const Value& a) {
  if (a.literal) return Value(fold(op, *a.literal));
  if (op == "~" || op == "not") return Value(ir::logical_not(a.as_condition()));
  const Type type = a.number_type();
  return op == "+" ? a : apply(Op::Sub, type, Value(Number::whole(0)), a);
}

Value Arithmetic::binary(std::string_view op, const Value& a, const Value& b) {
  if (a.literal && b.literal) return Value(fold(op, *a.literal, *b.literal));
  if (op == "+") return apply(Op::Add, promote(a, b), a, b);
  if (op == "-") return apply(Op::Sub, promote(a, b), a, b);
  if (op == "*") return apply(Op::Mul, promote(a, b), a, b);
  if (op == "/" || op == "//") return apply(Op::Div, promote(a, b), a, b);
  if (op == "**") return power(promote(a, b), a, b);
  if (op == "&") return Value(both(a.as_condition(), b.as_condition()));
  if (op == "|") return Value(either(a.as_condition(), b.as_condition()));
  if (op == "and" || op == "or") return short_circuit(op == "and", a, b);
  if (op == "^") refuse("'^' applies only to literals; use '**' or bitwise_xor(a, b)");
  if (op != "%" && op != "<<" && op != ">>") return compare(op, a, b);
  need_integers(op, a, b);
  if (op == "%") return cast(a.type(), apply(Op::FloorMod, promote(a, b), a, b));
  return shift(op == "<<" ? Op::Shl : Op::Shr, a, b);
}

Value Arithmetic::compare(std::string_view op, const Value& a, const Value& b) {
  const auto side = [&](const Value& v) {
    if (a.as_exact() && b.as_exact()) return as_index(v);
    // Integers compare alike in any type that holds both, and a narrow one takes fewer vectors.
    const Type type = promote(a, b);
    return convert(type.is_float() ? type : promote_weakly(a, b), v);
  };
  const Expr x = side(a);
  const Expr y = side(b);
  if (op == "<") return Value(ir::lt(x, y));
  if (op == "<=") return Value(ir::le(x, y));
  if (op == ">") return Value(ir::lt(y, x));
  if (op == ">=") return Value(ir::le(y, x));
  return Value(op == "==" ? ir::eq(x, y) : ir::ne(x, y));
}

Value Arithmetic::shift(Op op, const Value& a, const Value& count) {
  const Type type = a.type();
  const Expr known = count.as_exact();
  Expr exact;
  if (const int64_t bits = known ? ir::as_int(known).value_or(-1) : -1;
      bits >= 0 && bits < std::min<int>(type.bits, 61)) {
    exact = exact_result(op == Op::Shl ? Op::Mul : Op::FloorDiv, a.as_exact(),
                         ir::index(int64_t{1} << bits));
  }
  return index_or_typed(exact, type, a, count, [&] {
    Expr amount = as_element(count);
    if (const Type wide = amount.type(); wide.bits > type.bits) {
      // Narrowing must not bring a count that is out of range back into it.
      amount = ir::min(amount, ir::constant(wide, type.bits));
      if (wide.is_signed()) amount = ir::max(amount, ir::constant(wide, -1));
    }
    return ir::binary(op, as_element(a), ir::cast(type, amount));
  });
}

Value Arithmetic::short_circuit(bool is_and, const Value& a, const Value& b) {
  if (a.is_condition() && b.is_condition()) {
    return Value(is_and ? both(a.expr, b.expr) : either(a.expr, b.expr));
  }
  return is_and ? choose(a.as_condition(), b, a) : choose(a.as_condition(), a, b);
}

Value Arithmetic::extremum(Op op, const Value& a, const Value& b) {
  if (a.literal && b.literal && !a.literal->is_real && !b.literal->is_real) {
    return (a.literal->integer < b.literal->integer) == (op == Op::Min) ? a : b;
  }
  return apply(op, promote_weakly(a, b), a, b);
}

Value Arithmetic::absolute(const Value& a) {
  if (a.as_exact()) return extremum(Op::Max, a, unary("-", a));
  const Type type = a.number_type();
  if (type.code == ir::TypeCode::UInt) return a;
  return Value(ir::math(ir::MathFn::Abs, {as_element(a)}));
}

Value Arithmetic::power(Type type, const Value& base, const Value& exponent) {
  const Type wide = widened(type);
  const Expr x = ir::cast(wide, convert(type, base));
  const std::optional<Number>& known = exponent.literal;
  if (known && holds(ir::kInt64, *known)) {
    const WideInt n = literal_as(ir::kInt64, *known)->integer;
    if (n == 2 && base.as_exact()) return apply(Op::Mul, type, base, base);
    if (n >= 0 && (type.is_integer() || n <= kLargestMultipliedPower)) {
      return Value(ir::cast(type, multiplied(x, n)));
    }
  }
  const Expr y = convert(wide, exponent);
  return Value(
      ir::cast(type, type.is_float() ? ir::math(ir::MathFn::Pow, {x, y}) : integer_power(x, y)));
}

Value Arithmetic::choose(const Expr& condition, const Value& a, const Value& b) {
  if (!a.custom.empty() || !b.custom.empty()) {
    if (a.custom != b.custom)
      refuse("cannot choose between {} and {}", a.dtype_name(), b.dtype_name());
    Value result = a;
    result.expr = lazily(condition, a.expr, b.expr);
    return result;
  }
  if (a.is_condition() && b.is_condition()) return Value(lazily(condition, a.expr, b.expr));
  const Type type = promote_weakly(a, b);
  const bool exact = a.as_exact() && b.as_exact();
  return index_or_typed(exact ? lazily(condition, a.as_exact(), b.as_exact()) : Expr(), type, a, b,
                        [&] {
                          const Expr chosen = convert(type, a);
                          return lazily(condition, chosen, convert(type, b));
                        });
}

}  // namespace einforge::frontend
