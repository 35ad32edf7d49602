#pragma once

// What an einsum expression stands for, and the language's rules on types.
// What they refuse is a Mistake.

#include <optional>
#include <string>
#include <utility>

#include "frontend/number.h"
#include "ir/expr.h"

namespace einforge::frontend {

/// Three kinds of value are kept in a form other than their dtype:
/// - a bare literal, since arithmetic between literals is Python's, and it keeps all its digits;
/// - a condition, whose dtype is int8, as a bool;
/// - arithmetic on axes, named sizes and integer literals, as an index, which never wraps.
struct Value {
  std::optional<Number> literal;
  ir::Expr expr;
  /// For an index that may not fit int32, the same arithmetic in its dtype, where it wraps.
  /// That is its value; `expr` serves as a subscript and in comparisons.
  ir::Expr wrapped;
  std::string custom;  ///< The name of a custom dtype.

  Value() = default;
  explicit Value(Number number) : literal(number) {}
  explicit Value(ir::Expr e, ir::Expr wrapped = {})
      : expr(std::move(e)), wrapped(std::move(wrapped)) {}

  [[nodiscard]] bool is_condition() const { return expr && expr.type().is_bool(); }
  /// The value as an index, if it is one or is a literal that can be one. Else null.
  [[nodiscard]] ir::Expr as_exact() const;
  /// Its dtype.
  [[nodiscard]] ir::Type type() const;
  /// Its dtype, which must not be a custom one.
  [[nodiscard]] ir::Type number_type() const;
  [[nodiscard]] std::string dtype_name() const;
  /// Whether it is not zero.
  [[nodiscard]] ir::Expr as_condition() const;
};

/// Refuses a value whose expression is deeper than kMaxDepth.
void check_depth(const Value& value);

/// An integer constant, as an index where it can be one.
Value constant_value(ir::Type type, WideInt value);

/// C's conversion, except that a real number saturates.
ir::Expr literal_as(ir::Type type, const Number& number);

/// Whether an integer `type` holds `number` exactly. Any float type is taken to.
bool holds(ir::Type type, const Number& number);

/// The type of `a + b`.
ir::Type promote(const Value& a, const Value& b);
/// The same for `.when`, `max` and `min`, where a bare literal takes the other side's type.
ir::Type promote_weakly(const Value& a, const Value& b);

/// Narrow integers become int32, and 16-bit floats float32.
ir::Type widened(ir::Type type);

}  // namespace einforge::frontend
