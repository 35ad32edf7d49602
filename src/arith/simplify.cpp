#include "arith/simplify.h"

#include "support/integer.h"

namespace einforge::arith {
namespace {

using ir::Expr;
using ir::Op;

/// x * (a + b) as x * a + x * b, so that a stride which is only known at run time stays visible.
Expr distribute(const Expr& product) {
  const Affine a = Affine::of(product[0]);
  const Affine b = Affine::of(product[1]);
  if (a.terms.size() * b.terms.size() > 12) return product;
  Affine sum = Affine{}.plus(a, b.offset).plus({b.terms, 0}, a.offset);
  for (const Affine::Term& x : a.terms) {
    for (const Affine::Term& y : b.terms) {
      const Expr atom = x.atom->serial < y.atom->serial ? x.atom * y.atom : y.atom * x.atom;
      sum = sum.plus({{{atom, x.scale}}, 0}, y.scale);
    }
  }
  return sum.expr();
}

Affine rejoin_divisions(Affine form) {
  for (const auto& [atom, scale] : form.terms) {
    if (atom.op() != Op::FloorMod || ir::as_int(atom[1]).value_or(0) <= 0) continue;
    const Expr quotient = ir::floor_div(atom[0], atom[1]->integer);
    const int64_t outer = form.scale_of(quotient);
    if (outer == 0 || outer % scale != 0 || outer / scale != atom[1]->integer) continue;
    return rejoin_divisions(form.without(atom).without(quotient).plus(Affine::of(atom[0]), scale));
  }
  return form;
}

Expr negate_comparison(const Expr& e) {
  const Expr& inner = e[0];
  if (inner->args.size() != 2 || !inner[0].type().is_integer()) return e;
  switch (inner.op()) {
    case Op::Lt: return ir::le(inner[1], inner[0]);
    case Op::Le: return ir::lt(inner[1], inner[0]);
    case Op::Eq: return ir::ne(inner[0], inner[1]);
    case Op::Ne: return ir::eq(inner[0], inner[1]);
    default: return e;
  }
}

}  // namespace

Expr Simplifier::operator()(const Expr& e) {
  if (e.op() == Op::Const) return e;
  if (const auto known = simplified_.find(e); known != simplified_.end()) return known->second;
  Expr result = simplify_node(ir::with_args(e, (*this)(e->args)));
  if (result.type() == ir::kIndex && result.op() != Op::Const && !result->has_check) {
    const Interval range = bounds(result);
    if (range.lo == range.hi) result = ir::index(range.lo);
  }
  simplified_.emplace(e, result);
  return result;
}

ir::Exprs Simplifier::operator()(const ir::Exprs& list) {
  ir::Exprs results;
  results.reserve(list.size());
  for (const Expr& e : list) results.push_back((*this)(e));
  return results;
}

bool Simplifier::proves(const Expr& condition) { return ir::is_const((*this)(condition), 1); }

Expr Simplifier::simplify_node(const Expr& e) {
  if (e.op() == Op::Not) return negate_comparison(e);
  if (e.op() == Op::Cast && e.type() == ir::kIndex && e[0].op() == Op::Cast &&
      e[0].type().is_integer() && e[0][0].type() == ir::kIndex) {
    const Interval range = bounds(e[0][0]);
    const Interval kept = bounds(e);
    return range.lo >= kept.lo && range.hi <= kept.hi ? e[0][0] : e;
  }
  if (e->args.empty() || e[0].type() != ir::kIndex) return e;
  switch (e.op()) {
    case Op::Add:
    case Op::Sub: return Affine::of(e).expr();
    case Op::Mul: return distribute(e);
    case Op::Div:
    case Op::FloorDiv:
    case Op::FloorMod: return simplify_division(e);
    case Op::Min:
    case Op::Max: return simplify_extremum(e);
    case Op::Lt:
    case Op::Le:
    case Op::Eq:
    case Op::Ne: return simplify_comparison(e);
    case Op::Check: {
      const Affine position = Affine::of(e[0]);
      const bool inside =
          is_nonnegative(position) && is_nonnegative(Affine::of(e[1] - 1).plus(position, -1));
      return inside ? e[0] : e;
    }
    default: return e;
  }
}

Expr Simplifier::simplify_division(const Expr& e) {
  const int64_t divisor = ir::as_int(e[1]).value_or(0);
  if (divisor <= 0 || e[0]->has_check) return e;
  const Affine dividend = Affine::of(e[0]);
  if (e.op() == Op::Div && !is_nonnegative(dividend)) return e;

  // dividend = whole * divisor + rest
  Affine whole{.offset = floor_div(dividend.offset, divisor)};
  Affine rest{.offset = floor_mod(dividend.offset, divisor)};
  for (const auto& [atom, scale] : dividend.terms) {
    if (scale % divisor == 0) {
      whole.terms.push_back({atom, scale / divisor});
    } else {
      rest.terms.push_back({atom, scale});
    }
  }
  const Interval range = bounds(rest);
  const int64_t carry = floor_div(range.lo, divisor);
  if (range.lo != Interval::kMin && range.hi != Interval::kMax &&
      carry == floor_div(range.hi, divisor)) {
    whole.offset += carry;
    rest.offset -= carry * divisor;
    return (e.op() == Op::FloorMod ? rest : whole).expr();
  }
  if (e.op() == Op::FloorMod) return ir::floor_mod(rest.expr(), divisor);
  return whole.plus(Affine::of(ir::floor_div(rest.expr(), divisor))).expr();
}

Expr Simplifier::simplify_comparison(const Expr& e) {
  if (e->has_check) return e;
  const Affine gap = Affine::of(e[1]).plus(Affine::of(e[0]), -1);
  const auto at_least = [&](int64_t least) { return is_nonnegative(gap.plus({{}, -least})); };
  const auto at_most = [&](int64_t most) { return is_nonnegative(Affine{{}, most}.plus(gap, -1)); };
  if (e.op() == Op::Eq || e.op() == Op::Ne) {
    if (gap.terms.empty() && gap.offset == 0) return ir::boolean(e.op() == Op::Eq);
    return at_least(1) || at_most(-1) ? ir::boolean(e.op() == Op::Ne) : e;
  }
  const int64_t needed = e.op() == Op::Lt ? 1 : 0;
  if (at_least(needed)) return ir::boolean(true);
  return at_most(needed - 1) ? ir::boolean(false) : e;
}

Expr Simplifier::simplify_extremum(const Expr& e) {
  if (e->has_check) return e;
  const Affine gap = Affine::of(e[1]).plus(Affine::of(e[0]), -1);
  const bool is_min = e.op() == Op::Min;
  if (is_nonnegative(gap)) return is_min ? e[0] : e[1];
  if (is_nonnegative(Affine{}.plus(gap, -1))) return is_min ? e[1] : e[0];
  return e;
}

Expr simplify(const Expr& e) { return Simplifier()(e); }

Expr simplify_address(const Expr& e) { return rejoin_divisions(Affine::of(simplify(e))).expr(); }

}  // namespace einforge::arith
