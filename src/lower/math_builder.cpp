#include "lower/math_builder.h"

#include <cmath>
#include <numbers>

namespace einforge::lower {

using ir::binary;
using ir::Expr;
using ir::MathFn;
using ir::Op;

MathBuilder::MathBuilder(ir::Type type, const Machine& machine)
    : type_(type), machine_(machine), has_fma_(machine.has("fma") || machine.isa == "neon") {}

MathBuilder MathBuilder::widened() const {
  return {ir::kFloat64.with_lanes(type_.lanes), machine_};
}

Expr MathBuilder::number(double value) const { return ir::real(type_, value); }

Expr MathBuilder::number(double for_single, double for_double) const {
  return number(is_single() ? for_single : for_double);
}

Expr MathBuilder::word(int64_t value) const {
  return ir::constant(type_.with_code(ir::TypeCode::UInt), value);
}

Expr MathBuilder::to_bits(const Expr& x) const {
  return ir::bitcast(type_.with_code(ir::TypeCode::UInt), x);
}

Expr MathBuilder::from_bits(const Expr& bits) const { return ir::bitcast(type_, bits); }

Expr MathBuilder::sign_bit(const Expr& x) const {
  return binary(Op::BitAnd, to_bits(x), binary(Op::Shl, word(1), word(type_.bits - 1)));
}

Expr MathBuilder::flip_sign(const Expr& x, const Expr& sign) const {
  return from_bits(binary(Op::BitXor, to_bits(x), sign));
}

Expr MathBuilder::leading_bits(const Expr& x, int count) const {
  const int64_t kept = -(int64_t{1} << (fraction_bits() + 1 - count));
  return from_bits(binary(Op::BitAnd, to_bits(x), word(kept)));
}

Expr MathBuilder::at_most(const Expr& x, const Expr& limit) const {
  return machine_.isa == "neon" ? ir::min(x, limit) : ir::select(ir::lt(limit, x), limit, x);
}

Expr MathBuilder::at_least(const Expr& x, const Expr& limit) const {
  return machine_.isa == "neon" ? ir::max(x, limit) : ir::select(ir::lt(x, limit), limit, x);
}

Expr MathBuilder::mad(const Expr& a, const Expr& b, const Expr& c) const {
  return has_fma_ ? ir::math(MathFn::Fma, {a, b, c}) : a * b + c;
}

Expr MathBuilder::polynomial(const Expr& x, std::span<const double> for_single,
                             std::span<const double> for_double) const {
  const auto coefficients = is_single() ? for_single : for_double;
  Expr sum = number(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = mad(sum, x, number(coefficients[i]));
  return sum;
}

Expr MathBuilder::rint(const Expr& x) const {
  if (has_rounding()) return ir::math(MathFn::Rint, {x});
  // Floats of this size have no fraction, so adding one rounds.
  const Expr big = number(std::ldexp(1.0, fraction_bits()));
  const Expr size = ir::math(MathFn::Abs, {x});
  return ir::select(ir::lt(size, big), flip_sign((size + big) - big, sign_bit(x)), x);
}

MathBuilder::Whole MathBuilder::nearest(const Expr& x, double factor, int bias) const {
  // The last place of the sum is 1, so it rounds to a whole number, held in its low bits.
  const Expr shifter = number(std::ldexp(1.5, fraction_bits()) + bias);
  const Expr sum = mad(x, number(factor), shifter);
  return {sum - shifter, to_bits(sum)};
}

MathBuilder::Octaves MathBuilder::split_octaves(const Expr& x, const Expr& tail) const {
  const Whole n = nearest(tail ? x + tail : x, std::numbers::log2e, 2 * exponent_bias());
  const Expr exact = mad(n.value, number(-ln2_head()), x);
  const Expr remaining = number(-ln2_tail());
  return {n, tail ? exact + mad(n.value, remaining, tail) : mad(n.value, remaining, exact)};
}

Expr MathBuilder::scale(const Expr& x, const Whole& n, const Expr& vanishes) const {
  // An instruction that underflows takes a hundred cycles on many CPUs. Lanes that vanish never
  // do: they are masked off, or multiplied by zero.
  const Expr zero = number(0);
  if (has_scale()) return ir::select(vanishes, zero, ir::math(MathFn::Scale, {x, n.value}));
  // 2^n may be out of range, but its two halves are not.
  const Expr place = word(fraction_bits());
  const Expr first = binary(Op::Shl, binary(Op::Shr, n.bits, word(1)), place);
  const Expr second = binary(Op::Shl, n.bits, place) - first;
  return (x * from_bits(first)) * ir::select(vanishes, zero, from_bits(second));
}

double MathBuilder::ln2_head() const { return is_single() ? 0x1.62e4p-1 : 0x1.62e42fefa4p-1; }
double MathBuilder::ln2_tail() const {
  return is_single() ? 0x1.7f7d1cp-20 : -0x1.8432a1b0e2634p-43;
}

}  // namespace einforge::lower
