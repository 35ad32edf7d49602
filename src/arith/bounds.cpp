// The Simplifier's knowledge of ranges: constant intervals, and proofs from symbolic bounds.

#include <algorithm>
#include <array>

#include "arith/simplify.h"
#include "support/integer.h"

namespace einforge::arith {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kMin = Interval::kMin;
constexpr int64_t kMax = Interval::kMax;

bool is_infinite(int64_t bound) { return bound == kMin || bound == kMax; }

/// `unbounded` is the infinity on the side that this bound is for.
int64_t add_bounds(int64_t a, int64_t b, int64_t unbounded) {
  int64_t sum = 0;
  return is_infinite(a) || is_infinite(b) || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
}

int64_t multiply_bounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? kMin : kMax;
}

Interval add(Interval a, Interval b) {
  return {add_bounds(a.lo, b.lo, kMin), add_bounds(a.hi, b.hi, kMax)};
}

Interval multiply(Interval a, Interval b) {
  const auto [lo, hi] = std::minmax({multiply_bounds(a.lo, b.lo), multiply_bounds(a.lo, b.hi),
                                     multiply_bounds(a.hi, b.lo), multiply_bounds(a.hi, b.hi)});
  return {lo, hi};
}

Interval divide(Op op, Interval a, Interval b) {
  if (op == Op::FloorMod) {
    return b.lo >= 0 ? Interval{0, b.hi == kMax ? kMax : std::max<int64_t>(b.hi - 1, 0)}
                     : Interval{};
  }
  if (b.lo == b.hi && b.lo > 0) {
    const auto quotient = [&](int64_t bound) {
      if (is_infinite(bound)) return bound;
      return op == Op::Div ? bound / b.lo : floor_div(bound, b.lo);
    };
    return {quotient(a.lo), quotient(a.hi)};
  }
  return a.lo >= 0 && b.lo >= 0 ? Interval{0, a.hi} : Interval{};
}

Interval range_of(ir::Type type) {
  if (type.is_bool()) return {0, 1};
  if (!type.is_integer() || type.bits >= 64) return {};
  return {ir::lowest(type)->integer, ir::highest(type)->integer};
}

bool is_small(const Affine& form) {
  constexpr int64_t kSmall = int64_t{1} << 30;
  return std::abs(form.offset) < kSmall * kSmall / 1024 &&
         std::ranges::all_of(form.terms, [](const auto& t) { return std::abs(t.scale) < kSmall; });
}

/// Whether adding scale * `form` to a small form is far from overflow.
bool scales_safely(const Affine& form, int64_t scale) {
  const double limit = 1e18 / std::abs(static_cast<double>(scale));
  const auto fits = [&](int64_t value) { return std::abs(static_cast<double>(value)) < limit; };
  return fits(form.offset) &&
         std::ranges::all_of(form.terms, [&](const auto& t) { return fits(t.scale); });
}

}  // namespace

void Simplifier::bind(const Expr& var, const Expr& begin, const Expr& end) {
  Binding binding{.first = (*this)(begin), .last = (*this)(end - 1), .order = ++bound_so_far_};
  binding.interval.lo = bounds(binding.first).lo;
  binding.interval.hi = std::max(binding.interval.lo, bounds(binding.last).hi);
  Binding& old = bindings_[var];
  const bool is_same = old.first == binding.first && old.last == binding.last &&
                       old.interval.lo == binding.interval.lo &&
                       old.interval.hi == binding.interval.hi;
  if (!is_same && (simplified_.contains(var) || intervals_.contains(var))) forget();
  old = std::move(binding);
}

void Simplifier::bind_size(const Expr& var) {
  forget();
  bindings_[var] = {.first = ir::index(0), .interval = {0, kMax}, .order = ++bound_so_far_};
}

void Simplifier::forget() {
  simplified_.clear();
  intervals_.clear();
}

Interval Simplifier::bounds(const Expr& e) {
  if (e.op() == Op::Const) return {e->integer, e->integer};
  if (const auto known = intervals_.find(e); known != intervals_.end()) return known->second;
  const Interval interval = bounds_of_node(e);
  intervals_.emplace(e, interval);
  return interval;
}

Interval Simplifier::bounds_of_node(const Expr& e) {
  switch (e.op()) {
    case Op::Var: {
      const auto binding = bindings_.find(e);
      return binding == bindings_.end() ? Interval{} : binding->second.interval;
    }
    case Op::Add: return add(bounds(e[0]), bounds(e[1]));
    case Op::Sub: return add(bounds(e[0]), multiply(bounds(e[1]), {-1, -1}));
    case Op::Mul: return multiply(bounds(e[0]), bounds(e[1]));
    case Op::Div:
    case Op::FloorDiv:
    case Op::FloorMod: return divide(e.op(), bounds(e[0]), bounds(e[1]));
    case Op::Min:
    case Op::Max: {
      const Interval a = bounds(e[0]);
      const Interval b = bounds(e[1]);
      if (e.op() == Op::Min) return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
      return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    }
    case Op::Select:
    case Op::Guard: {
      const Interval a = bounds(e[1]);
      const Interval b = bounds(e[2]);
      return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)};
    }
    case Op::Cast: return range_of(e[0].type());
    default: return {};
  }
}

Interval Simplifier::bounds(const Affine& form) {
  Interval sum{form.offset, form.offset};
  for (const auto& [atom, scale] : form.terms)
    sum = add(sum, multiply(bounds(atom), {scale, scale}));
  return sum;
}

int64_t Simplifier::upper_bound(const Affine& form, int fuel) {
  const int64_t plain = bounds(form).hi;
  if (fuel == 0 || form.terms.size() < 2 || !is_small(form)) return plain;
  // The newest atom is the outermost.
  for (size_t t = form.terms.size(); t-- > 0;) {
    const auto& [atom, scale] = form.terms[t];
    if (atom.op() != Op::Min && atom.op() != Op::Max) continue;
    std::array<int64_t, 2> sides{plain, plain};
    for (size_t i = 0; i < sides.size(); ++i) {
      const Affine side = Affine::of(atom[i]);
      if (scales_safely(side, scale))
        sides[i] = upper_bound(form.without(atom).plus(side, scale), fuel - 1);
    }
    const bool takes_less = (atom.op() == Op::Min) == (scale > 0);
    return std::min(plain, takes_less ? std::ranges::min(sides) : std::ranges::max(sides));
  }
  return plain;
}

// Replaces one atom at a time by what bounds it on the side that matters: minima, maxima and
// quotients first, since they hide variables, and then the innermost variable.
bool Simplifier::is_nonnegative(const Affine& form, int fuel) {
  const Interval range = bounds(form);
  if (range.lo >= 0) return true;
  if (range.hi < 0 || fuel == 0 || form.terms.empty() || !is_small(form)) return false;

  const auto holds_with = [&](const Affine::Term& term, const Expr& bound) {
    const Affine replacement = Affine::of(bound);
    return scales_safely(replacement, term.scale) &&
           is_nonnegative(form.without(term.atom).plus(replacement, term.scale), fuel - 1);
  };
  const Affine::Term* innermost = nullptr;
  const Binding* its_binding = nullptr;
  for (const Affine::Term& term : form.terms) {
    const Expr& atom = term.atom;
    if (atom.op() == Op::Min || atom.op() == Op::Max) {
      if ((atom.op() == Op::Min) == (term.scale > 0)) {
        return holds_with(term, atom[0]) && holds_with(term, atom[1]);
      }
      return holds_with(term, atom[0]) || holds_with(term, atom[1]);
    }
    const int64_t divisor = atom.op() == Op::FloorDiv ? ir::as_int(atom[1]).value_or(0) : 0;
    if (divisor > 0 && term.scale % divisor == 0) {
      return holds_with({atom, term.scale / divisor},
                        term.scale > 0 ? atom[0] - (divisor - 1) : atom[0]);
    }
    const auto binding = bindings_.find(atom);
    if (binding == bindings_.end()) continue;
    if (its_binding == nullptr || binding->second.order > its_binding->order) {
      innermost = &term;
      its_binding = &binding->second;
    }
  }
  if (innermost == nullptr) return false;
  const Expr& bound = innermost->scale > 0 ? its_binding->first : its_binding->last;
  return bound && holds_with(*innermost, bound);
}

}  // namespace einforge::arith
