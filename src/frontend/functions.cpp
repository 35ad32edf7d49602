#include "frontend/functions.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numbers>

#include "frontend/source.h"
#include "ir/instructions.h"

namespace einforge::frontend {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::MathFn;
using ir::Op;
using ir::Type;

/// The dtype of a function's result.
enum class Gives : uint8_t {
  Real,   ///< The first argument's, unless the call names another.
  Fixed,  ///< The first argument's, whatever the call names. Antares has it so.
  Exact,  ///< As Real, and a whole number for whole arguments.
  Whole,  ///< int64 for a 64-bit argument, else int32.
  Int32,
  Int64,
};

/// A function that is computed in float32 or float64.
struct RealFunction {
  std::string_view name;
  std::string_view parameters;  ///< 'f' for each float and 'i' for each int32.
  Gives gives = Gives::Real;
  Expr (*build)(const Exprs&) = nullptr;  ///< Null calls libm.
};

template <MathFn fn>
Expr math(const Exprs& args) {
  return ir::math(fn, args);
}

Expr sigmoid(const Exprs& args) {
  const Expr one = ir::real(args[0].type(), 1);
  return one / (one + ir::math(MathFn::Exp, {ir::real(one.type(), 0) - args[0]}));
}

/// erfc(t) / 2 at t = -x / sqrt(2). In the tail, erfc multiplies the rounding error of t by 2 t^2,
/// so that error is worked out and put right to first order.
Expr normcdf(const Exprs& args) {
  const Type type = args[0].type();
  const auto number = [&](double value) { return ir::real(type, value); };
  constexpr double kScale = -std::numbers::sqrt2 / 2;
  constexpr double kScaleError = 4.833646656726457e-17;
  const Expr x = ir::min(ir::max(args[0], number(-40)), number(40));
  const Expr scale = number(kScale);
  const Expr t = x * scale;
  const Expr error = ir::math(MathFn::Fma, {x, scale, number(0) - t}) +
                     x * number(kScale - scale->real + kScaleError);
  return ir::math(MathFn::Erfc, {t}) * (number(0.5) - ir::max(t, number(0)) * error);
}

Expr fractional_part(const Exprs& args) { return args[0] - ir::math(MathFn::Floor, args); }

Expr is_nan(const Exprs& args) { return ir::ne(args[0], args[0]); }

Expr is_inf(const Exprs& args) {
  return ir::eq(ir::math(MathFn::Abs, args), ir::highest(args[0].type()));
}

Expr is_finite(const Exprs& args) {
  return ir::lt(ir::math(MathFn::Abs, args), ir::highest(args[0].type()));
}

Expr call_libm(std::string_view name, const Exprs& args, bool gives_int) {
  const auto real = std::ranges::find_if(args, [](const Expr& e) { return e.type().is_float(); });
  const Type type = real->type();
  return ir::call(std::string(name) + (type == ir::kFloat32 ? "f" : ""),
                  gives_int ? ir::kInt32 : type, args);
}

Expr rounded(const Exprs& args) { return call_libm("round", args, false); }

constexpr auto kRealFunctions = std::to_array<RealFunction>({
    {"exp", "f", Gives::Real, math<MathFn::Exp>},
    {"log", "f", Gives::Real, math<MathFn::Log>},
    {"sqrt", "f", Gives::Real, math<MathFn::Sqrt>},
    {"rsqrt", "f", Gives::Real, math<MathFn::Rsqrt>},
    {"sin", "f", Gives::Real, math<MathFn::Sin>},
    {"cos", "f", Gives::Real, math<MathFn::Cos>},
    {"tan", "f", Gives::Fixed, math<MathFn::Tan>},
    {"tanh", "f", Gives::Fixed, math<MathFn::Tanh>},
    {"erf", "f", Gives::Fixed, math<MathFn::Erf>},
    {"erfc", "f", Gives::Real, math<MathFn::Erfc>},
    {"normcdf", "f", Gives::Fixed, normcdf},
    {"sigmoid", "f", Gives::Real, sigmoid},
    {"floor", "f", Gives::Whole, math<MathFn::Floor>},
    {"ceil", "f", Gives::Whole, math<MathFn::Ceil>},
    {"rfloor", "f", Gives::Exact, math<MathFn::Floor>},
    {"rceil", "f", Gives::Exact, math<MathFn::Ceil>},
    {"trunc", "f", Gives::Exact, math<MathFn::Trunc>},
    {"rint", "f", Gives::Exact, math<MathFn::Rint>},
    {"nearbyint", "f", Gives::Exact, math<MathFn::Rint>},
    {"round", "f", Gives::Exact},
    {"lrint", "f", Gives::Int64, math<MathFn::Rint>},
    {"llrint", "f", Gives::Int64, math<MathFn::Rint>},
    {"lround", "f", Gives::Int64, rounded},
    {"llround", "f", Gives::Int64, rounded},
    {"remainder", "f", Gives::Exact, fractional_part},
    {"remainder", "ff", Gives::Exact},
    {"fmod", "ff", Gives::Exact},
    {"fabs", "f", Gives::Exact, math<MathFn::Abs>},
    {"copysign", "ff", Gives::Exact, math<MathFn::CopySign>},
    {"fma", "fff", Gives::Exact, math<MathFn::Fma>},
    {"isnan", "f", Gives::Exact, is_nan},
    {"isinf", "f", Gives::Exact, is_inf},
    {"isfinite", "f", Gives::Exact, is_finite},
    {"fmax", "ff", Gives::Exact},
    {"fmin", "ff", Gives::Exact},
    {"fdim", "ff", Gives::Exact},
    {"ilogb", "f", Gives::Int32},
    {"logb", "f", Gives::Exact},
    {"asin", "f"},
    {"acos", "f"},
    {"atan", "f"},
    {"atan2", "ff"},
    {"sinh", "f"},
    {"cosh", "f"},
    {"asinh", "f"},
    {"acosh", "f"},
    {"atanh", "f"},
    {"exp2", "f"},
    {"exp10", "f"},
    {"expm1", "f"},
    {"log2", "f"},
    {"log10", "f"},
    {"log1p", "f"},
    {"cbrt", "f"},
    {"hypot", "ff"},
    {"lgamma", "f"},
    {"tgamma", "f"},
    {"j0", "f"},
    {"j1", "f"},
    {"y0", "f"},
    {"y1", "f"},
    {"nextafter", "ff"},
    {"ldexp", "fi"},
    {"scalbn", "fi"},
});

/// These work in the arguments' own types.
constexpr std::array<std::string_view, 9> kTypedFunctions{
    "max", "min", "abs", "pow", "dot4", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"};

bool is_listed(std::string_view name) {
  return std::ranges::count(kTypedFunctions, name) > 0 ||
         std::ranges::count(kRealFunctions, name, &RealFunction::name) > 0;
}

/// "expf" gives "exp".
std::optional<std::string_view> without_single_suffix(std::string_view name) {
  if (is_listed(name) || !name.ends_with('f')) return std::nullopt;
  name.remove_suffix(1);
  if (name == "floor") return "rfloor";
  if (name == "ceil") return "rceil";
  const bool exists = std::ranges::count(kRealFunctions, name, &RealFunction::name) > 0;
  return exists || name == "pow" ? std::optional(name) : std::nullopt;
}

void need_count(std::string_view name, size_t wanted, size_t given) {
  if (wanted != given) refuse("'{}' takes {} argument(s), but has {}", name, wanted, given);
}

/// A bare literal has no dtype to give the result, so it goes by the other arguments.
Type leading_type(const std::vector<Value>& args) {
  if (!args[0].literal) return args[0].number_type();
  const Value real(Number::fraction(0));
  return promote(real, args.back().literal ? real : args.back());
}

/// The one that takes `count` arguments, or else any of that name, or else null.
const RealFunction* find_real(std::string_view name, size_t count) {
  const RealFunction* match = nullptr;
  for (const RealFunction& function : kRealFunctions) {
    if (function.name == name && (match == nullptr || function.parameters.size() == count)) {
      match = &function;
    }
  }
  return match;
}

Expr build(const RealFunction& function, const Exprs& args) {
  if (function.build != nullptr) return function.build(args);
  return call_libm(function.name, args, function.gives == Gives::Int32);
}

Value call_real(Arithmetic& arithmetic, const RealFunction& function,
                const std::vector<Value>& args, std::optional<Type> output) {
  const Type own = leading_type(args);
  Type working = own.is_float() ? widened(own) : ir::kFloat64;
  for (const Value& arg : args) {
    if (!arg.literal && arg.number_type() == ir::kFloat64) working = ir::kFloat64;
  }
  Exprs converted;
  for (size_t i = 0; i < args.size(); ++i) {
    const Type type = function.parameters[i] == 'i' ? ir::kInt32 : working;
    converted.push_back(arithmetic.convert(type, args[i]));
  }
  Expr result = build(function, converted);
  Type type = own;
  switch (function.gives) {
    case Gives::Whole:
      if (own.is_integer()) result = arithmetic.as_element(args[0]);
      return Value(ir::cast(own.bits == 64 ? ir::kInt64 : ir::kInt32, result));
    case Gives::Int64: result = ir::cast(ir::kInt64, result); [[fallthrough]];
    case Gives::Int32:
    case Gives::Exact: return arithmetic.cast(output.value_or(own), Value(result));
    case Gives::Real: type = output.value_or(own); break;
    case Gives::Fixed: break;
  }
  if (type.is_integer() && !output) {
    arithmetic.warn(Warning::TruncatedFunction,
                    fmt::format("'{}' of {} gives {}, which drops the fraction; cast the argument "
                                "to a float",
                                function.name, to_string(own), to_string(own)));
  }
  return arithmetic.cast(type, Value(result));
}

Value call_pow(Arithmetic& arithmetic, const Value& base, const Value& exponent) {
  const Type common = promote(base, exponent);
  const Value result = arithmetic.power(widened(common), base, exponent);
  return arithmetic.cast(base.literal ? common : base.type(), result);
}

Value call_bitwise(Arithmetic& arithmetic, std::string_view name, const std::vector<Value>& args) {
  const bool is_not = name == "bitwise_not";
  need_count(name, is_not ? 1 : 2, args.size());
  const Type type = promote(args.front(), args.back());
  if (!type.is_integer()) {
    refuse("'{}' needs integers, but has {}; bitcast(x, dtype) gives a float's bits", name,
           to_string(type));
  }
  Op op = Op::BitXor;
  if (name == "bitwise_and") op = Op::BitAnd;
  if (name == "bitwise_or") op = Op::BitOr;
  const Expr first = arithmetic.convert(type, args[0]);
  return Value(
      ir::binary(op, first, is_not ? ir::constant(type, -1) : arithmetic.convert(type, args[1])));
}

Value call_dot(Arithmetic& arithmetic, const std::vector<Value>& args) {
  if (args.size() != 2) need_count("dot4", 3, args.size());
  for (const Value& arg : args) {
    if (arg.number_type().is_integer() && (arg.literal || arg.number_type().bits == 32)) continue;
    refuse("'dot4' needs integers of 32 bits, but has {}", arg.dtype_name());
  }
  const Expr sum =
      arithmetic.convert(ir::kInt32, args.size() == 3 ? args[2] : Value(Number::whole(0)));
  const Expr a = arithmetic.convert(ir::kUInt32, args[0]);
  return Value(ir::dot(ir::kByteDot, sum, a, arithmetic.convert(ir::kUInt32, args[1])));
}

Value call_extremum(Arithmetic& arithmetic, std::string_view name, const std::vector<Value>& args) {
  if (args.size() < 2) {
    refuse("'{}' takes two or more arguments; to reduce over an axis, write '{}=!'", name,
           name == "max" ? '>' : '<');
  }
  Value result = args[0];
  for (size_t i = 1; i < args.size(); ++i) {
    result = arithmetic.extremum(name == "max" ? Op::Max : Op::Min, result, args[i]);
    check_depth(result);
  }
  return result;
}

}  // namespace

bool is_function(std::string_view name) {
  return is_listed(name) || without_single_suffix(name).has_value();
}

std::vector<std::string> function_names() {
  std::vector<std::string> names(kTypedFunctions.begin(), kTypedFunctions.end());
  for (const RealFunction& function : kRealFunctions) names.emplace_back(function.name);
  return names;
}

Value call_function(Arithmetic& arithmetic, std::string_view name, const std::vector<Value>& args,
                    std::optional<Type> output) {
  if (args.empty()) refuse("'{}' needs an argument", name);
  if (const std::optional<std::string_view> plain = without_single_suffix(name)) {
    std::vector<Value> singles;
    singles.reserve(args.size());
    for (const Value& arg : args) singles.push_back(arithmetic.cast(ir::kFloat32, arg));
    return arithmetic.cast(output.value_or(leading_type(args)),
                           call_function(arithmetic, *plain, singles, std::nullopt));
  }
  if (name == "abs" || name == "pow") {
    need_count(name, name == "abs" ? 1 : 2, args.size());
    return name == "abs" ? arithmetic.absolute(args[0]) : call_pow(arithmetic, args[0], args[1]);
  }
  if (name == "dot4")
    return arithmetic.cast(output.value_or(ir::kInt32), call_dot(arithmetic, args));
  if (std::ranges::count(kTypedFunctions, name) > 0) {
    const Value result = name.starts_with("bitwise") ? call_bitwise(arithmetic, name, args)
                                                     : call_extremum(arithmetic, name, args);
    return output ? arithmetic.cast(*output, result) : result;
  }
  const RealFunction* match = find_real(name, args.size());
  if (match == nullptr) internal_error("only a known function is called");
  need_count(name, match->parameters.size(), args.size());
  return call_real(arithmetic, *match, args, output);
}

std::string_view real_parameters(std::string_view name, size_t count) {
  const RealFunction* match = find_real(name, count);
  return match != nullptr && match->parameters.size() == count ? match->parameters : "";
}

Expr real_function(std::string_view name, const Exprs& args) {
  return build(*find_real(name, args.size()), args);
}

}  // namespace einforge::frontend
