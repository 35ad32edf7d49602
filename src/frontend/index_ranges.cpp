#include "frontend/index_ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "frontend/limits.h"

namespace einforge::frontend {
namespace {

using ir::Expr;
using ir::Op;

constexpr std::string_view kOverflow = "the index arithmetic would overflow 64 bits";

double at_least_one(int64_t value) { return std::max(1.0, std::abs(static_cast<double>(value))); }

}  // namespace

IndexRanges::IndexRanges(const std::vector<graph::Size>& sizes) {
  for (const graph::Size& size : sizes) {
    facts_.bind_size(size.var);
    magnitudes_[size.var] = {at_least_one(size.sample), at_least_one(kMaxExtent)};
  }
}

void IndexRanges::add_axis(const graph::Axis& axis) {
  facts_.bind(axis.var, axis.begin, axis.end);
  axes_[axis.var] = axis;
  const Magnitude begin = magnitude(axis.begin);
  const Magnitude end = magnitude(axis.end);
  magnitudes_[axis.var] = {std::max(begin.sampled, end.sampled), std::max(begin.worst, end.worst)};
}

IndexRanges::Magnitude IndexRanges::magnitude(const Expr& e) {
  if (e.op() == Op::Const) return {at_least_one(e->integer), at_least_one(e->integer)};
  if (const auto known = magnitudes_.find(e); known != magnitudes_.end()) return known->second;
  // A Cast is a loaded end of a range, and those are clamped.
  if (e.op() == Op::Cast) {
    const double most = std::min(std::ldexp(1, e[0].type().bits), at_least_one(kMaxExtent));
    return {most, most};
  }
  const Magnitude a = magnitude(e[e->args.size() - 2]);
  const Magnitude b = magnitude(e->args.back());
  Magnitude result{std::max(a.sampled, b.sampled), std::max(a.worst, b.worst)};
  if (e.op() == Op::Add || e.op() == Op::Sub) result = {a.sampled + b.sampled, a.worst + b.worst};
  if (e.op() == Op::Mul) result = {a.sampled * b.sampled, a.worst * b.worst};
  if (e.op() == Op::Div || e.op() == Op::FloorDiv) result = a;
  if (e.op() == Op::FloorMod) result = b;
  return magnitudes_[e] = result;
}

bool IndexRanges::fits_int32(const Expr& e) {
  return magnitude(e).worst <= std::numeric_limits<int32_t>::max();
}

bool IndexRanges::is_nonnegative(const Expr& e) { return facts_.proves(ir::le(ir::index(0), e)); }

Expr IndexRanges::simplified(const Expr& e) { return e->has_load ? e : facts_(e); }

bool IndexRanges::is_size(const Expr& e) const { return e.op() == Op::Var && !axes_.contains(e); }

bool IndexRanges::is_known_at_call(const Expr& e) const {
  bool known = true;
  ir::visit({e}, [&](const Expr& part) {
    known = known && (part.type().is_index() || part.type().is_bool()) && !axes_.contains(part);
    return known;
  });
  return known;
}

void IndexRanges::require_no_overflow(const Expr& e,
                                      std::vector<graph::Requirement>& requirements) {
  ir::visit({e}, [&](const Expr& part) {
    if (!part.type().is_index() || part.op() == Op::Cast) return false;
    if (magnitude(part).worst > kLimit) bound(part, requirements);
    return true;
  });
}

// A requirement comes after those of its operands, so checking it cannot overflow either.
Expr IndexRanges::bound(const Expr& e, std::vector<graph::Requirement>& requirements) {
  if (const Magnitude m = magnitude(e); m.worst == m.sampled) {
    return ir::index(static_cast<int64_t>(m.worst));
  }
  if (is_size(e)) return e;
  if (const auto known = bounds_.find(e); known != bounds_.end()) return known->second;
  const bool is_axis = e.op() == Op::Var;
  const Expr a = bound(is_axis ? axes_.at(e).begin : e[e->args.size() - 2], requirements);
  const Expr b = bound(is_axis ? axes_.at(e).end : e->args.back(), requirements);
  const Expr limit = ir::index(kLimit);
  Expr result = ir::max(a, b);
  Expr holds;
  if (e.op() == Op::Add || e.op() == Op::Sub) {
    result = a + b;
    holds = ir::le(result, limit);
  } else if (e.op() == Op::Mul) {
    result = a * b;
    holds = ir::le(a, limit / ir::max(b, ir::index(1)));
  }
  if (holds && magnitude(e).worst > kLimit) requirements.push_back({holds, std::string(kOverflow)});
  return bounds_[e] = result;
}

}  // namespace einforge::frontend
