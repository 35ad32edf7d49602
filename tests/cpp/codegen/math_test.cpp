// Accuracy against long double. EINFORGE_MATH_SAMPLES=1000000 makes the sweep dense, and prints the
// worst error of each function.

#include <bit>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <numbers>
#include <random>

#include "harness.h"
#include "ir/print.h"

namespace einforge::codegen {
namespace {

using ir::Expr;
using ir::MathFn;
using Exact = long double;

EINFORGE_ON_EACH_ISA(MathTest);

constexpr double kMaxUlps = 4;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

const char* requested_samples() { return std::getenv("EINFORGE_MATH_SAMPLES"); }
int sample_count() { return requested_samples() ? std::stoi(requested_samples()) : 5000; }

template <class T>
constexpr ir::Type kTypeOf = sizeof(T) == 4 ? ir::kFloat32 : ir::kFloat64;

/// Infinite where a NaN or a sign is wrong. Infinity counts as the step after the largest float.
template <class T>
double ulps(T got, Exact want) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(got) || std::isnan(want))
    return std::isnan(got) == std::isnan(want) ? 0 : kInfinity;
  if (std::signbit(got) != std::signbit(want)) return kInfinity;
  if (std::isinf(want) || want == 0) return got == want ? 0 : kInfinity;
  const Exact beyond = std::ldexp(Exact{1}, Limits::max_exponent);
  const int exponent = std::clamp(std::ilogb(want) + 1, Limits::min_exponent, Limits::max_exponent);
  const Exact gap = std::min<Exact>(std::abs(got), beyond) - std::min(std::abs(want), beyond);
  return static_cast<double>(std::ldexp(std::abs(gap), Limits::digits - exponent));
}

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::quiet_NaN()};
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{0.25}, T{0.5}, T{1},
                       std::nextafter(T{1}, T{0}), std::nextafter(T{1}, T{2}), T{1.5}, T{2}, T{2.5},
                       T{3}, T{1001}, 1 / Limits::epsilon() + 1, 1 / Limits::epsilon() - T{0.5},
                       2 / Limits::epsilon(), Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

template <class T>
T any_float(std::mt19937_64& random) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return std::bit_cast<T>(static_cast<Bits>(random()));
}

double between(double low, double high, std::mt19937_64& random) {
  return std::uniform_real_distribution(low, high)(random);
}

template <class T>
std::vector<T> arguments() {
  std::mt19937_64 random(7);
  std::vector<T> values = special_values<T>();
  const double exp_range = sizeof(T) == 4 ? 106 : 750;
  for (int i = 0; i < sample_count(); ++i) {
    values.push_back(any_float<T>(random));
    values.push_back(static_cast<T>(between(-2, 2, random)));
    values.push_back(static_cast<T>(between(-1, 1, random) * std::exp2(between(-8, 6, random))));
    values.push_back(static_cast<T>(between(-exp_range, exp_range, random)));
    // The zeros and poles of the trigonometric functions, where reduction cancels most.
    values.push_back(static_cast<T>((i % 700000) * std::numbers::pi_v<Exact> / 2));
  }
  return values;
}

template <class T, class Reference>
void expect_accurate(std::string_view name, const Formula& formula, Reference reference,
                     const Machine& machine, const std::vector<T>& x, const std::vector<T>& y) {
  const std::vector<T> got =
      evaluate<T>(kTypeOf<T>, machine.vector_bytes / 4, formula, machine, x, y);
  double worst = 0;
  size_t where = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double error = ulps(got[i], reference(x[i], y[i]));
    if (error > worst) std::tie(worst, where) = std::pair(error, i);
  }
  EXPECT_LE(worst, kMaxUlps) << name << " of " << x[where] << ", " << y[where] << " in "
                             << to_string(kTypeOf<T>) << " gave " << got[where];
  if (requested_samples()) std::cout << name << ' ' << sizeof(T) * 8 << ": " << worst << " ulp\n";

  // A tail that is done lane by lane must agree with the vectors before it.
  const std::vector<T> few_x(x.begin(), x.begin() + std::min<size_t>(x.size(), 2000));
  const std::vector<T> few_y(y.begin(), y.begin() + few_x.size());
  const std::vector<T> scalar = evaluate<T>(kTypeOf<T>, 1, formula, machine, few_x, few_y);
  for (size_t i = 0; i < scalar.size(); ++i) {
    ASSERT_EQ(ulps(scalar[i], got[i]), 0) << name << " of " << x[i] << ", " << y[i];
  }
}

struct Unary {
  MathFn fn;
  Exact (*reference)(Exact);
};

Formula formula_of(MathFn fn) {
  return [fn](const Expr& x, const Expr&) { return ir::math(fn, {x}); };
}

template <class T>
void check_unary_functions(const Machine& machine) {
  const std::vector<T> x = arguments<T>();
  for (const Unary& unary : std::initializer_list<Unary>{
           {MathFn::Exp, expl},
           {MathFn::Log, logl},
           {MathFn::Sin, sinl},
           {MathFn::Cos, cosl},
           {MathFn::Tan, tanl},
           {MathFn::Tanh, tanhl},
           {MathFn::Erf, erfl},
           {MathFn::Erfc, erfcl},
           {MathFn::Rsqrt, [](Exact value) { return 1 / sqrtl(value); }},
       }) {
    const auto reference = [&](Exact value, Exact) { return unary.reference(value); };
    expect_accurate(ir::to_string(unary.fn), formula_of(unary.fn), reference, machine, x, x);
  }
}

TEST_P(MathTest, Float32IsAccurate) { check_unary_functions<float>(machine); }
TEST_P(MathTest, Float64IsAccurate) { check_unary_functions<double>(machine); }

template <class T>
void check_pow(const Machine& machine) {
  auto [x, y] = all_pairs(special_values<T>());
  std::mt19937_64 random(11);
  const double exp_range = sizeof(T) == 4 ? 106 : 750;
  for (int i = 0; i < sample_count(); ++i) {
    // Results near the ends of the range magnify the logarithm's error most.
    for (const T base :
         {std::abs(any_float<T>(random)), static_cast<T>(between(0.6, 1.5, random))}) {
      x.push_back(base);
      y.push_back(static_cast<T>(between(-exp_range, exp_range, random) / std::log(base)));
    }
    x.insert(x.end(), {static_cast<T>(between(-9, 9, random)), any_float<T>(random)});
    y.insert(y.end(), {static_cast<T>(std::round(between(-40, 40, random))), any_float<T>(random)});
  }
  const Formula pow = [](const Expr& a, const Expr& b) { return ir::math(MathFn::Pow, {a, b}); };
  expect_accurate("pow", pow, powl, machine, x, y);

  const std::vector<T> bases = arguments<T>();
  for (const T power : {-3.0, -2.0, -1.0, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0}) {
    const Formula fixed = [&](const Expr& a, const Expr&) {
      return pow(a, ir::real(a.type(), power));
    };
    expect_accurate("pow with a constant", fixed, powl, machine, bases,
                    std::vector<T>(bases.size(), power));
  }
}

TEST_P(MathTest, Float32PowIsAccurate) { check_pow<float>(machine); }
TEST_P(MathTest, Float64PowIsAccurate) { check_pow<double>(machine); }

template <class T>
void check_exact_functions(const Machine& machine) {
  const std::vector<T> x = arguments<T>();
  for (const Unary& unary : std::initializer_list<Unary>{{MathFn::Floor, floorl},
                                                         {MathFn::Ceil, ceill},
                                                         {MathFn::Trunc, truncl},
                                                         {MathFn::Rint, rintl},
                                                         {MathFn::Abs, fabsl}}) {
    const std::vector<T> got = evaluate<T>(kTypeOf<T>, 8, formula_of(unary.fn), machine, x);
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_EQ(ulps(got[i], unary.reference(x[i])), 0) << ir::to_string(unary.fn) << ' ' << x[i];
    }
  }
}

TEST_P(MathTest, RoundingIsExact) {
  check_exact_functions<float>(machine);
  check_exact_functions<double>(machine);
}

template <class T>
void check_landmarks(const Machine& machine) {
  const T infinity = std::numeric_limits<T>::infinity();
  const auto at = [&](MathFn fn, std::vector<T> x) {
    return evaluate<T>(kTypeOf<T>, 3, formula_of(fn), machine, std::move(x));
  };
  using testing::ElementsAre;
  EXPECT_THAT(at(MathFn::Exp, {0, -1000, 1000}), ElementsAre(1, 0, infinity));
  EXPECT_THAT(at(MathFn::Tanh, {-infinity, 20, infinity}), ElementsAre(-1, 1, 1));
  EXPECT_THAT(at(MathFn::Erf, {-infinity, 6, infinity}), ElementsAre(-1, 1, 1));
  EXPECT_THAT(at(MathFn::Erfc, {-infinity, 0, 30}), ElementsAre(2, 1, 0));
  EXPECT_THAT(at(MathFn::Cos, {0}), ElementsAre(1));
}

TEST_P(MathTest, LandmarksAreExact) {
  check_landmarks<float>(machine);
  check_landmarks<double>(machine);
}

TEST(MathCode, DeeplyNestedFunctionsCompile) {
  constexpr int kLevels = 900;
  const Formula nested = [](Expr x, const Expr&) {
    for (int level = 0; level < kLevels; ++level) x = ir::math(MathFn::Tanh, {x});
    return x;
  };
  double want = 1;
  for (int level = 0; level < kLevels; ++level) want = std::tanh(want);
  EXPECT_THAT((evaluate<double, double>(ir::kFloat64, 2, nested, detect_machine("", 1), {1})),
              testing::ElementsAre(testing::DoubleNear(want, 1e-14)));
}

TEST(MathCode, OnlyTrigonometryCallsTheLibrary) {
  for (const char* isa : {"avx512", "avx2", "sse2", "neon"}) {
    const Machine machine = baseline_machine(isa);
    const Formula all = [](const Expr& x, const Expr& y) {
      Expr value = ir::math(MathFn::Pow, {x, y});
      for (const MathFn fn : {MathFn::Exp, MathFn::Log, MathFn::Tanh, MathFn::Erf, MathFn::Erfc,
                              MathFn::Rsqrt, MathFn::Floor}) {
        value = ir::math(fn, {value});
      }
      return value;
    };
    for (const ir::Type type : {ir::kFloat16, ir::kFloat32, ir::kFloat64}) {
      const std::string code =
          compile_assembly({elementwise(type, machine.vector_bytes / 4, all, machine)}, machine);
      EXPECT_THAT(code, testing::Not(testing::ContainsRegex("\t(callq|bl)\t"))) << isa;
    }
    const ir::Function sine = elementwise(ir::kFloat32, 4, formula_of(MathFn::Sin), machine);
    EXPECT_THAT(compile_assembly({sine}, machine), testing::ContainsRegex("\t(callq|bl)\t"));
  }
}

}  // namespace
}  // namespace einforge::codegen
