#include "interpreter/scalar.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "support/error.h"

namespace einforge::interpreter {
namespace {

using ir::MathFn;
using ir::Op;
using ir::Type;

constexpr int kDoubleFraction = 52;
constexpr uint64_t kDoubleInfinity = uint64_t{0x7FF} << kDoubleFraction;

constexpr uint64_t low_bits(int count) { return (uint64_t{1} << count) - 1; }

Cell of_integer(int64_t value) { return {.integer = value}; }
Cell of_real(double value) { return {.real = value}; }
Cell of_bool(bool value) { return {.integer = value ? 1 : 0}; }

int64_t wrapped(Type type, uint64_t bits) {
  if (type.bits == 64) return static_cast<int64_t>(bits);
  const uint64_t sign = type.is_signed() ? uint64_t{1} << (type.bits - 1) : 0;
  return static_cast<int64_t>(((bits & low_bits(type.bits)) ^ sign) - sign);
}

/// A float type narrower than float64.
struct Format {
  int fraction, exponent;

  explicit Format(Type type) : fraction(type.bits == 32 ? 23 : 7), exponent(8) {
    if (type == ir::kFloat16) {
      fraction = 10;
      exponent = 5;
    }
  }
  [[nodiscard]] int bias() const { return (1 << (exponent - 1)) - 1; }
  /// The exponent of the smallest subnormal.
  [[nodiscard]] int least_place() const { return 1 - bias() - fraction; }
};

double decode(Format format, uint64_t bits) {
  const uint64_t sign = bits >> (format.fraction + format.exponent) << 63;
  const uint64_t exponent = (bits >> format.fraction) & low_bits(format.exponent);
  const uint64_t fraction = bits & low_bits(format.fraction);
  uint64_t magnitude = fraction << (kDoubleFraction - format.fraction);
  if (exponent == 0) {
    magnitude =
        std::bit_cast<uint64_t>(std::ldexp(static_cast<double>(fraction), format.least_place()));
  } else if (exponent == low_bits(format.exponent)) {
    magnitude |= kDoubleInfinity;
  } else {
    magnitude |= (exponent + 1023 - format.bias()) << kDoubleFraction;
  }
  return std::bit_cast<double>(sign | magnitude);
}

/// Rounds to nearest, ties to even.
uint64_t encode(Format format, double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = bits >> 63 << (format.fraction + format.exponent);
  const uint64_t infinity = low_bits(format.exponent) << format.fraction;
  const uint64_t magnitude = bits & low_bits(63);
  const int dropped = kDoubleFraction - format.fraction;
  if (magnitude >= kDoubleInfinity) {
    return sign | infinity | ((magnitude & low_bits(kDoubleFraction)) >> dropped);
  }
  const uint64_t rebias = static_cast<uint64_t>(1023 - format.bias()) << kDoubleFraction;
  if (magnitude <= rebias + low_bits(kDoubleFraction)) {
    return sign | static_cast<uint64_t>(
                      std::nearbyint(std::ldexp(std::abs(value), -format.least_place())));
  }
  const uint64_t half = low_bits(dropped - 1) + ((magnitude >> dropped) & 1);
  return sign | std::min((magnitude - rebias + half) >> dropped, infinity);
}

Cell from_bits(Type type, uint64_t bits) {
  if (!type.is_float()) return of_integer(wrapped(type, bits));
  return of_real(type.bits == 64 ? std::bit_cast<double>(bits) : decode(Format(type), bits));
}

uint64_t to_bits(Type type, Cell value) {
  if (type.is_float()) {
    return type.bits == 64 ? std::bit_cast<uint64_t>(value.real) : encode(Format(type), value.real);
  }
  return static_cast<uint64_t>(value.integer) & (type.bits == 64 ? ~0ULL : low_bits(type.bits));
}

template <class T>
T read_as(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void write_as(std::byte* address, uint64_t bits) {
  const auto value = static_cast<T>(bits);
  std::memcpy(address, &value, sizeof value);
}

int64_t saturated(Type type, double value) {
  if (std::isnan(value)) return 0;
  const int digits = type.bits - (type.is_signed() ? 1 : 0);
  const double limit = std::ldexp(1, digits);
  if (value >= limit) return static_cast<int64_t>(~0ULL >> (64 - digits));
  if (type.is_signed()) return static_cast<int64_t>(std::max(value, -limit));
  return static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
}

template <class Real>
double integer_to(Type from, int64_t value) {
  if (from == ir::kUInt64) return static_cast<Real>(static_cast<uint64_t>(value));
  return static_cast<Real>(value);
}

/// float64 has over twice the digits of float32, so rounding its result gives float32's own.
Cell apply_real(Op op, Type type, double a, double b) {
  switch (op) {
    case Op::Add: return of_real(rounded(type, a + b));
    case Op::Sub: return of_real(rounded(type, a - b));
    case Op::Mul: return of_real(rounded(type, a * b));
    case Op::Div: return of_real(rounded(type, a / b));
    case Op::Min: return of_real(a < b || std::isnan(a) ? a : b);
    case Op::Max: return of_real(a > b || std::isnan(a) ? a : b);
    case Op::Lt: return of_bool(a < b);
    case Op::Le: return of_bool(a <= b);
    case Op::Eq: return of_bool(a == b);
    case Op::Ne: return of_bool(a != b);
    default: internal_error("this operator does not take floats");
  }
}

/// T is int64_t or uint64_t. The result is not yet wrapped to a narrower type.
template <class T>
uint64_t apply_integer(Op op, int width, T a, T b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Add: return x + y;
    case Op::Sub: return x - y;
    case Op::Mul: return x * y;
    case Op::Div:
    case Op::FloorDiv:
    case Op::FloorMod: {
      if (b == 0) return 0;
      if (std::is_signed_v<T> && y == ~0ULL) return op == Op::FloorMod ? 0 : 0 - x;
      const bool signs_differ = std::is_signed_v<T> && (x ^ y) >> 63 != 0;
      const bool steps_down = op != Op::Div && signs_differ && a % b != 0;
      const uint64_t quotient = static_cast<uint64_t>(a / b) - (steps_down ? 1 : 0);
      return op == Op::FloorMod ? x - (quotient * y) : quotient;
    }
    case Op::Min: return a < b ? x : y;
    case Op::Max: return a < b ? y : x;
    case Op::Lt: return a < b ? 1 : 0;
    case Op::Le: return a <= b ? 1 : 0;
    case Op::Eq: return a == b ? 1 : 0;
    case Op::Ne: return a != b ? 1 : 0;
    case Op::And:
    case Op::BitAnd: return x & y;
    case Op::Or:
    case Op::BitOr: return x | y;
    case Op::BitXor: return x ^ y;
    case Op::Shl: return y < static_cast<uint64_t>(width) ? x << y : 0;
    case Op::Shr:
      if (y < static_cast<uint64_t>(width)) return static_cast<uint64_t>(a >> y);
      return std::is_signed_v<T> ? static_cast<uint64_t>(a >> 63) : 0;
    default: internal_error("this operator does not take two integers");
  }
}

double evaluate(MathFn fn, Type type, double a, double b, double c) {
  switch (fn) {
    case MathFn::Abs: return std::abs(a);
    case MathFn::Sqrt: return std::sqrt(a);
    case MathFn::Rsqrt: return 1 / std::sqrt(a);
    case MathFn::Floor: return std::floor(a);
    case MathFn::Ceil: return std::ceil(a);
    case MathFn::Trunc: return std::trunc(a);
    case MathFn::Rint: return std::nearbyint(a);
    case MathFn::CopySign: return std::copysign(a, b);
    case MathFn::Fma:
      if (type.bits == 64) return std::fma(a, b, c);
      return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
    case MathFn::Exp: return std::exp(a);
    case MathFn::Log: return std::log(a);
    case MathFn::Sin: return std::sin(a);
    case MathFn::Cos: return std::cos(a);
    case MathFn::Tan: return std::tan(a);
    case MathFn::Tanh: return std::tanh(a);
    case MathFn::Erf: return std::erf(a);
    case MathFn::Erfc: return std::erfc(a);
    case MathFn::Pow: return std::pow(a, b);
    case MathFn::Scale: break;
  }
  internal_error("only lowering makes this function");
}

template <class T>
T unpack(Cell cell) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(cell.integer);
  } else {
    return static_cast<T>(cell.real);
  }
}

template <class Result, class First, class... Second>
Cell call_as(void* symbol, Cell a, [[maybe_unused]] Cell b) {
  const Result result = reinterpret_cast<Result (*)(First, Second...)>(symbol)(
      unpack<First>(a), unpack<Second>(b)...);
  if constexpr (std::is_integral_v<Result>) {
    return of_integer(result);
  } else {
    return of_real(result);
  }
}

template <class Real>
CFunction caller_for(const ir::Expr& call) {
  const Type real = call[0].type();
  const size_t count = call->args.size();
  if (count == 1 && call.type() == ir::kInt32) return call_as<int, Real>;
  if (count > 2 || call.type() != real) return nullptr;
  if (count == 1) return call_as<Real, Real>;
  if (call[1].type() == ir::kInt32) return call_as<Real, Real, int>;
  return call[1].type() == real ? call_as<Real, Real, Real> : nullptr;
}

}  // namespace

Cell read_element(Type type, const std::byte* address) {
  if (type.code == ir::TypeCode::Opaque) return {.where = address};
  switch (type.bits) {
    case 8: return from_bits(type, read_as<uint8_t>(address));
    case 16: return from_bits(type, read_as<uint16_t>(address));
    case 32: return from_bits(type, read_as<uint32_t>(address));
    default: return from_bits(type, read_as<uint64_t>(address));
  }
}

void write_element(Type type, std::byte* address, Cell value) {
  if (type.code == ir::TypeCode::Opaque) {
    std::memmove(address, value.where, type.bytes());
    return;
  }
  const uint64_t bits = to_bits(type, value);
  switch (type.bits) {
    case 8: write_as<uint8_t>(address, bits); break;
    case 16: write_as<uint16_t>(address, bits); break;
    case 32: write_as<uint32_t>(address, bits); break;
    default: write_as<uint64_t>(address, bits);
  }
}

double rounded(Type type, double value) {
  if (type.bits == 64) return value;
  const double single = static_cast<float>(value);
  return type.bits == 32 ? single : decode(Format(type), encode(Format(type), single));
}

Cell convert(Type to, Type from, Cell value) {
  if (from.is_float()) {
    if (to.is_bool()) return of_bool(value.real != 0);
    return to.is_float() ? of_real(rounded(to, value.real)) : of_integer(saturated(to, value.real));
  }
  if (to.is_bool()) return of_bool(value.integer != 0);
  if (!to.is_float()) return of_integer(wrapped(to, static_cast<uint64_t>(value.integer)));
  if (to.bits == 64) return of_real(integer_to<double>(from, value.integer));
  return of_real(rounded(to, integer_to<float>(from, value.integer)));
}

Cell reinterpret(Type to, Type from, Cell value) { return from_bits(to, to_bits(from, value)); }

Cell apply(Op op, Type type, Cell a, Cell b) {
  if (type.is_float()) return apply_real(op, type, a.real, b.real);
  const uint64_t result = type.is_signed()
                              ? apply_integer(op, type.bits, a.integer, b.integer)
                              : apply_integer(op, type.bits, static_cast<uint64_t>(a.integer),
                                              static_cast<uint64_t>(b.integer));
  return of_integer(wrapped(type, result));
}

Cell apply(MathFn fn, Type type, Cell a, Cell b, Cell c) {
  if (type.is_float()) return of_real(rounded(type, evaluate(fn, type, a.real, b.real, c.real)));
  ensure(fn == MathFn::Abs, "only abs takes integers");
  return type.is_signed() && a.integer < 0 ? apply(Op::Sub, type, of_integer(0), a) : a;
}

Linked link_call(const ir::Expr& call) {
  static void* const libm = dlopen(LIBM_SO, RTLD_LAZY);
  Linked linked{.symbol = dlsym(libm, call->name.c_str())};
  if (!call->args.empty() && call[0].type().is_float()) {
    linked.caller = call[0].type().bits == 64 ? caller_for<double>(call) : caller_for<float>(call);
  }
  if (linked.symbol == nullptr || linked.caller == nullptr) {
    fail("the interpreter cannot call '{}': libm has no such function on these types", call->name);
  }
  return linked;
}

}  // namespace einforge::interpreter
