#include "arith/formula.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace einforge::arith {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;

/// A 64-bit value is followed only this far, which keeps coefficients well inside int64.
constexpr int64_t kFollowed = int64_t{1} << 48;

Linear number(int64_t value) { return {.offset = value}; }

Formula never() { return {.rows = {number(-1)}}; }
Formula unknown() { return {.is_loose = true}; }

bool is_never(const Formula& formula) {
  return std::ranges::any_of(formula.rows,
                             [](const Linear& row) { return row.terms.empty() && row.offset < 0; });
}

Formula operator&(Formula a, Formula b) { return std::move(a &= std::move(b)); }

Formula one_of(Formula::Choice alternatives) {
  std::erase_if(alternatives, is_never);
  if (alternatives.empty()) return never();
  if (alternatives.size() == 1) return std::move(alternatives.front());
  Formula result;
  result.choices.push_back(std::move(alternatives));
  return result;
}

Formula operator|(Formula a, Formula b) {
  Formula::Choice alternatives;
  alternatives.push_back(std::move(a));
  alternatives.push_back(std::move(b));
  return one_of(std::move(alternatives));
}

/// a + gap <= b
Formula ordered(const Linear& a, const Linear& b, int64_t gap = 0) {
  std::optional<Linear> row = combine(1, b, -1, a);
  if (row) row = combine(1, *row, -1, number(gap));
  return row ? Formula{.rows = {*row}} : unknown();
}

Formula between(const Linear& lo, const Linear& x, const Linear& hi) {
  return ordered(lo, x) & ordered(x, hi);
}

Formula equal(const Linear& a, const Linear& b) { return between(b, a, b); }

Interval followed_range(Type type) {
  const int64_t count = type.bits == 64 ? kFollowed : int64_t{1} << type.bits;
  return type.is_signed() ? Interval{-count / 2, (count / 2) - 1} : Interval{0, count - 1};
}

/// Whether `to` holds every value of `from`.
bool holds_all(Type to, Type from) {
  if (from.is_signed()) return to.is_signed() && to.bits >= from.bits;
  return to.bits >= from.bits + (to.is_signed() ? 1 : 0);
}

std::optional<int64_t> small_constant(const Expr& e) {
  const std::optional<int64_t> value = ir::as_int(e);
  const int64_t least = e.type().is_signed() ? -kLargestCoefficient : 0;
  return value && *value >= least && *value <= kLargestCoefficient ? value : std::nullopt;
}

}  // namespace

Formula& Formula::operator&=(Formula other) {
  std::ranges::move(other.rows, std::back_inserter(rows));
  std::ranges::move(other.choices, std::back_inserter(choices));
  is_loose |= other.is_loose;
  return *this;
}

Formula Encoder::encode(const Expr& condition, bool wanted) {
  if (!effort_.spend(1)) return unknown();
  switch (condition.op()) {
    case Op::Const: return (condition->integer != 0) == wanted ? Formula{} : never();
    case Op::Not: return encode(condition[0], !wanted);
    case Op::And:
    case Op::Or: {
      Formula a = encode(condition[0], wanted);
      Formula b = encode(condition[1], wanted);
      if ((condition.op() == Op::And) == wanted) return std::move(a) & std::move(b);
      return std::move(a) | std::move(b);
    }
    case Op::Select:
    case Op::Guard: {
      // With a constant side this is an "and" or an "or", whose first operand is needed only once.
      for (const size_t side : {1, 2}) {
        if (condition[side].op() != Op::Const) continue;
        const bool settles = (condition[side]->integer != 0) == wanted;
        Formula taken = encode(condition[0], (side == 1) == settles);
        Formula other = encode(condition[3 - side], wanted);
        return settles ? std::move(taken) | std::move(other) : std::move(taken) & std::move(other);
      }
      Formula first = encode(condition[0], true);
      first &= encode(condition[1], wanted);
      Formula second = encode(condition[0], false);
      second &= encode(condition[2], wanted);
      return std::move(first) | std::move(second);
    }
    case Op::Lt:
    case Op::Le:
    case Op::Eq:
    case Op::Ne:
      return condition[0].type().is_integer() ? comparison(condition, wanted) : unknown();
    default: return unknown();
  }
}

Formula Encoder::comparison(const Expr& e, bool wanted) {
  const Linear a = linear(e[0]);
  const Linear b = linear(e[1]);
  if (e.op() == Op::Lt) return wanted ? ordered(a, b, 1) : ordered(b, a);
  if (e.op() == Op::Le) return wanted ? ordered(a, b) : ordered(b, a, 1);
  return (e.op() == Op::Eq) == wanted ? equal(a, b) : ordered(a, b, 1) | ordered(b, a, 1);
}

bool Encoder::is_parameter(const Expr& e) {
  if (e->has_load || e->has_check || !(e.type().is_index() || e.type().is_bool())) return false;
  if (e.op() == Op::Var) return sizes_.contains(e);
  if (const auto known = known_parameters_.find(e); known != known_parameters_.end()) {
    return known->second;
  }
  const bool result = std::ranges::all_of(e->args, [&](const Expr& a) { return is_parameter(a); });
  return known_parameters_[e] = result;
}

Expr Encoder::decode(const Linear& row) const {
  Expr less = ir::index(std::max<int64_t>(-row.offset, 0));
  Expr more = ir::index(std::max<int64_t>(row.offset, 0));
  for (const auto& [variable, scale] : row.terms) {
    Expr& side = scale > 0 ? more : less;
    side = meanings_[variable] * (scale > 0 ? scale : -scale) + side;
  }
  return ir::le(less, more);
}

Linear Encoder::linear(const Expr& e) {
  if (const auto value = small_constant(e)) return number(*value);
  if (const auto known = forms_.find(e); known != forms_.end()) return known->second;
  Linear form = effort_.spend(1) ? linear_node(e) : opaque(e);
  return forms_[e] = std::move(form);
}

Linear Encoder::linear_node(const Expr& e) {
  switch (e.op()) {
    case Op::Var: {
      if (!e.type().is_index()) return opaque(e);
      Linear variable = fresh(e);
      if (sizes_.contains(e)) definitions_ &= ordered(number(0), variable);
      return variable;
    }
    case Op::Add:
    case Op::Sub: {
      const Linear a = linear(e[0]);
      return wrapping(e, combine(1, a, e.op() == Op::Add ? 1 : -1, linear(e[1])));
    }
    case Op::Mul: return product(e);
    case Op::Cast: return converted(e);
    case Op::Div:
    case Op::FloorDiv:
    case Op::FloorMod: {
      const int64_t divisor = small_constant(e[1]).value_or(0);
      return divisor > 0 ? divided(e, divisor) : divided_by_unknown(e);
    }
    case Op::Shr: {
      const int64_t count = small_constant(e[1]).value_or(-1);
      return count >= 0 && count < 48 ? divided(e, int64_t{1} << count) : opaque(e);
    }
    case Op::Min:
    case Op::Max:
    case Op::Select:
    case Op::Guard: return chosen(e);
    case Op::BitAnd: {
      Linear result = opaque(e);
      for (const Expr& operand : e->args) {
        if (const int64_t mask = small_constant(operand).value_or(-1); mask >= 0) {
          definitions_ &= between(number(0), result, number(mask));
        }
      }
      return result;
    }
    case Op::Check: {
      Linear result = opaque(e);
      if (!ir::is_const(e[2], 1)) return result;
      const Linear extent = linear(e[1]);
      definitions_ &= ordered(number(0), result) & ordered(result, extent, 1);
      return result;
    }
    default: return opaque(e);
  }
}

Linear Encoder::fresh(const Expr& e) {
  Linear variable{.terms = {{static_cast<int>(meanings_.size()), 1}}};
  meanings_.push_back(e);
  is_parameter_.push_back(is_parameter(e));
  const Interval range = followed_range(e.type());
  if (e.type().bits < 64 || !e.type().is_signed()) {
    definitions_ &= ordered(number(range.lo), variable);
  }
  if (e.type().bits < 64) definitions_ &= ordered(variable, number(range.hi));
  return variable;
}

Linear Encoder::opaque(const Expr& e) {
  Linear variable = fresh(e);
  definitions_.is_loose |= !is_parameter(e);
  if (e.type().is_index()) {
    const Interval range = facts_.bounds(e);
    if (range.lo > -kFollowed) definitions_ &= ordered(number(range.lo), variable);
    if (range.hi < kFollowed) definitions_ &= ordered(variable, number(range.hi));
  }
  return variable;
}

Linear Encoder::wrapping(const Expr& e, const std::optional<Linear>& form) {
  if (!form) return opaque(e);
  if (e.type().is_index() && e.op() != Op::Cast) return *form;
  Linear result = fresh(e);
  const Interval range = followed_range(e.type());
  definitions_ &= one_of({between(number(range.lo), *form, number(range.hi)) & equal(result, *form),
                          ordered(*form, number(range.lo), 1) & unknown(),
                          ordered(number(range.hi), *form, 1) & unknown()});
  return result;
}

Linear Encoder::converted(const Expr& e) {
  const Type from = e[0].type();
  if (from.is_integer())
    return holds_all(e.type(), from) ? linear(e[0]) : wrapping(e, linear(e[0]));
  if (!from.is_bool()) return opaque(e);
  Linear result = fresh(e);
  Formula one = encode(e[0], true) & equal(result, number(1));
  Formula zero = encode(e[0], false) & equal(result, number(0));
  definitions_ &= between(number(0), result, number(1)) & (std::move(one) | std::move(zero));
  return result;
}

Linear Encoder::product(const Expr& e) {
  for (const size_t side : {1, 0}) {
    if (const auto factor = small_constant(e[side])) {
      return wrapping(e, combine(*factor, linear(e[1 - side]), 0, {}));
    }
  }
  return opaque(e);
}

Linear Encoder::divided(const Expr& e, int64_t divisor) {
  const Linear dividend = linear(e[0]);
  if (e.op() == Op::FloorMod) {
    const Linear quotient = linear(ir::binary(Op::FloorDiv, e[0], e[1]));
    const std::optional<Linear> rest = combine(1, dividend, -divisor, quotient);
    return rest ? *rest : opaque(e);
  }
  Linear quotient = fresh(e);
  const std::optional<Linear> rest = combine(1, dividend, -divisor, quotient);
  const Linear zero = number(0);
  if (!rest) {
    definitions_ &= unknown();
  } else if (e.op() != Op::Div) {
    definitions_ &= between(zero, *rest, number(divisor - 1));
  } else {
    definitions_ &= between(number(1 - divisor), *rest, number(divisor - 1));
    definitions_ &= (ordered(zero, dividend) & ordered(zero, *rest)) |
                    (ordered(dividend, zero, 1) & ordered(*rest, zero));
  }
  return quotient;
}

Linear Encoder::divided_by_unknown(const Expr& e) {
  const Linear a = linear(e[0]);
  const Linear b = linear(e[1]);
  Linear result = fresh(e);
  const Linear zero = number(0);
  const Formula loose{.is_loose = !is_parameter(e)};
  Formula positive = ordered(zero, b, 1) & loose;
  Formula negative = ordered(b, zero, 1) & loose;
  if (e.op() == Op::FloorMod) {
    positive &= ordered(zero, result) & ordered(result, b, 1);
    negative &= ordered(b, result, 1) & ordered(result, zero);
  } else {
    positive &= between(zero, result, a) | (ordered(a, zero, 1) & between(a, result, zero));
  }
  definitions_ &= one_of({positive, negative, equal(b, zero) & equal(result, zero)});
  return result;
}

Linear Encoder::chosen(const Expr& e) {
  const Linear a = linear(e[e->args.size() - 2]);
  const Linear b = linear(e->args.back());
  Linear result = fresh(e);
  Formula first = equal(result, a);
  Formula second = equal(result, b);
  if (e.op() == Op::Min) {
    definitions_ &= ordered(result, a) & ordered(result, b);
  } else if (e.op() == Op::Max) {
    definitions_ &= ordered(a, result) & ordered(b, result);
  } else {
    first &= encode(e[0], true);
    second &= encode(e[0], false);
  }
  definitions_ &= std::move(first) | std::move(second);
  return result;
}

}  // namespace einforge::arith
