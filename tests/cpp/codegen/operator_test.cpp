// Every operator and conversion against scalar C++.

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "harness.h"
#include "ir/instructions.h"
#include "lower/passes.h"

namespace einforge::codegen {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;

EINFORGE_ON_EACH_ISA(OperatorTest);

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

template <class T>
constexpr Type kIntegerType{std::is_signed_v<T> ? ir::TypeCode::Int : ir::TypeCode::UInt,
                            sizeof(T) * 8};

template <class Action>
void for_each_integer_type(Action action) {
  std::apply(
      [&](auto... zero) { (action(zero), ...); },
      std::tuple<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>());
}

template <class T>
std::vector<T> awkward_integers() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::min(), Limits::min() + 1, Limits::max() - 1, Limits::max(),
                        Limits::max() / 2 + 1};
  for (const int value : {0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100}) {
    values.insert(values.end(), {static_cast<T>(value), static_cast<T>(-value)});
  }
  return values;
}

Formula binary(Op op) {
  return [op](const Expr& a, const Expr& b) { return ir::cast(a.type(), ir::binary(op, a, b)); };
}

TEST_P(OperatorTest, IntegersFollowTheRulesOfTheIr) {
  for_each_integer_type([&]<class T>(T) {
    const Type type = kIntegerType<T>;
    const auto [a, b] = all_pairs(awkward_integers<T>());
    for (const Op op :
         {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::FloorDiv, Op::FloorMod, Op::Min, Op::Max, Op::Lt,
          Op::Le, Op::Eq, Op::Ne, Op::BitAnd, Op::BitOr, Op::BitXor, Op::Shl, Op::Shr}) {
      for (const int lanes : {1, native_lanes}) {
        const std::vector<T> got = evaluate<T>(type, lanes, binary(op), machine, a, b);
        for (size_t i = 0; i < a.size(); ++i) {
          ASSERT_EQ(got[i], static_cast<T>(ir::fold_integers(op, type, a[i], b[i])))
              << static_cast<int>(op) << ' ' << to_string(type) << ' ' << +a[i] << ' ' << +b[i];
        }
      }
    }
  });
}

template <class T>
void check_constant_operands(Type type, const Machine& machine) {
  std::vector<T> a = awkward_integers<T>();
  // An index never wraps, so it stays away from the limits.
  if (type.is_index()) a.erase(a.begin(), a.begin() + 4);
  for (const Op op : {Op::Div, Op::FloorDiv, Op::FloorMod, Op::Shl, Op::Shr}) {
    for (const int b : {0, -1, 1, 7, -8, 16, 100}) {
      const Formula formula = [&](const Expr& x, const Expr&) {
        return ir::binary(op, x, ir::constant(type, b));
      };
      const std::vector<T> got = evaluate<T>(type, 4, formula, machine, a);
      for (size_t i = 0; i < a.size(); ++i) {
        ASSERT_EQ(got[i], static_cast<T>(ir::fold_integers(op, type, a[i], ir::wrap_to(type, b))))
            << static_cast<int>(op) << ' ' << to_string(type) << ' ' << +a[i] << ' ' << b;
      }
    }
  }
}

TEST_P(OperatorTest, ConstantDivisorsAndCountsFollowTheSameRules) {
  check_constant_operands<int8_t>(ir::kInt8, machine);
  check_constant_operands<uint32_t>(ir::kUInt32, machine);
  check_constant_operands<int32_t>(ir::kInt32, machine);
  check_constant_operands<int64_t>(ir::kIndex, machine);
}

TEST_P(OperatorTest, LogicAndSelect) {
  const auto [a, b] = all_pairs<int32_t>({-5, 0, 3});
  const Formula formula = [](const Expr& x, const Expr& y) {
    const Expr p = ir::cast(ir::kBool, x);
    const Expr q = ir::cast(ir::kBool, y);
    const Expr only_one = ir::logical_and(ir::logical_or(p, q), logical_not(ir::logical_and(p, q)));
    return ir::select(only_one, ir::math(ir::MathFn::Abs, {x + y}), x - 100);
  };
  EXPECT_THAT(evaluate<int32_t>(ir::kInt32, 5, formula, machine, a, b),
              testing::ElementsAre(-105, 5, -105, 5, -100, 3, -97, 3, -97));
}

double apply(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Min: return std::isunordered(a, b) ? kNaN : std::min(a, b);
    case Op::Max: return std::isunordered(a, b) ? kNaN : std::max(a, b);
    case Op::Lt: return a < b ? 1 : 0;
    case Op::Le: return a <= b ? 1 : 0;
    case Op::Eq: return a == b ? 1 : 0;
    default: return a != b ? 1 : 0;
  }
}

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

TEST_P(OperatorTest, FloatsRoundToTheirTypeAndKeepNaN) {
  const auto [a, b] =
      all_pairs<double>({kNaN, kInfinity, -kInfinity, 0, 1, -3, 0.1, 257, 6e4, 1e-7});
  for (const Type type : {ir::kFloat16, ir::kBFloat16, ir::kFloat32, ir::kFloat64}) {
    for (const Op op :
         {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min, Op::Max, Op::Lt, Op::Le, Op::Eq, Op::Ne}) {
      const Formula formula = [&](const Expr& x, const Expr& y) {
        return ir::cast(ir::kFloat64, binary(op)(ir::cast(type, x), ir::cast(type, y)));
      };
      for (const int lanes : {1, native_lanes}) {
        const auto got = evaluate<double>(ir::kFloat64, lanes, formula, machine, a, b);
        for (size_t i = 0; i < a.size(); ++i) {
          const double exact = apply(op, ir::round_to(type, a[i]), ir::round_to(type, b[i]));
          ASSERT_PRED2(same, got[i], ir::round_to(type, exact))
              << static_cast<int>(op) << ' ' << to_string(type) << ' ' << a[i] << ' ' << b[i];
        }
      }
    }
  }
}

TEST_P(OperatorTest, ExtremaBesideAConstantKeepNaN) {
  const std::vector<double> x{kNaN, -kInfinity, -1, 2, kInfinity};
  for (const Op op : {Op::Min, Op::Max}) {
    for (const double limit : {0.0, kNaN}) {
      for (const bool limit_first : {false, true}) {
        const Formula formula = [&](const Expr& a, const Expr&) {
          const Expr b = ir::real(a.type(), limit);
          return limit_first ? ir::binary(op, b, a) : ir::binary(op, a, b);
        };
        const auto got = evaluate<double>(ir::kFloat64, 8, formula, machine, x);
        for (size_t i = 0; i < x.size(); ++i) EXPECT_PRED2(same, got[i], apply(op, x[i], limit));
      }
    }
  }
}

Formula cast_to(Type type) {
  return [type](const Expr& x, const Expr&) { return ir::cast(type, x); };
}

template <class Float>
void check_integer_conversions(Type float_type, const Machine& machine) {
  std::vector<Float> x{NAN, INFINITY, -INFINITY, 0, -0.75, 1.5, -100.5};
  for (const int bits : {7, 8, 15, 16, 31, 32, 63, 64}) {
    const Float edge = std::ldexp(Float{1}, bits);
    x.insert(x.end(), {edge, -edge, std::nextafter(edge, Float{0}), edge - 1, -edge - 1, edge * 2});
  }
  for_each_integer_type([&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    for (const int lanes : {1, machine.vector_bytes / 4}) {
      const auto got = evaluate<T>(float_type, lanes, cast_to(kIntegerType<T>), machine, x);
      for (size_t i = 0; i < x.size(); ++i) {
        const auto fitted = std::clamp<long double>(x[i], Limits::min(), Limits::max());
        ASSERT_EQ(got[i], std::isnan(x[i]) ? 0 : static_cast<T>(fitted))
            << x[i] << " to " << to_string(kIntegerType<T>);
      }
      const std::vector<T> whole = awkward_integers<T>();
      EXPECT_EQ(evaluate<Float>(kIntegerType<T>, lanes, cast_to(float_type), machine, whole),
                std::vector<Float>(whole.begin(), whole.end()));
    }
  });
}

TEST_P(OperatorTest, FloatsSaturateIntoIntegers) {
  check_integer_conversions<float>(ir::kFloat32, machine);
  check_integer_conversions<double>(ir::kFloat64, machine);
}

TEST_P(OperatorTest, IntegersWrapAndExtend) {
  for_each_integer_type([&]<class T>(T) {
    const std::vector<T> x = awkward_integers<T>();
    EXPECT_EQ(evaluate<int64_t>(kIntegerType<T>, 4, cast_to(ir::kInt64), machine, x),
              std::vector<int64_t>(x.begin(), x.end()));
    EXPECT_EQ(evaluate<int8_t>(kIntegerType<T>, 4, cast_to(ir::kInt8), machine, x),
              std::vector<int8_t>(x.begin(), x.end()));
  });
}

double decode_half(Type type, uint16_t bits) {
  if (type == ir::kBFloat16) return std::bit_cast<float>(uint32_t{bits} << 16);
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  const double sign = bits >= 0x8000 ? -1 : 1;
  if (exponent == 31) return fraction == 0 ? sign * kInfinity : kNaN;
  return sign *
         (exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25));
}

TEST_P(OperatorTest, EveryHalfConvertsBothWays) {
  std::vector<uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  for (const Type type : {ir::kFloat16, ir::kBFloat16}) {
    for (const int lanes : {1, 2, 3, native_lanes, 20}) {
      const auto wide = evaluate<float>(type, lanes, cast_to(ir::kFloat32), machine, halves);
      // Each value, and the floats at and beside the tie above it.
      std::vector<float> x;
      const uint32_t tie = type == ir::kFloat16 ? 1 << 12 : 1 << 15;
      for (const uint16_t bits : halves) {
        ASSERT_PRED2(same, wide[bits], decode_half(type, bits));
        for (const uint32_t step : {0U, tie - 1, tie, tie + 1}) {
          x.push_back(std::bit_cast<float>(std::bit_cast<uint32_t>(wide[bits]) + step));
        }
        x.push_back(wide[bits] / 2);
      }
      const auto narrow = evaluate<uint16_t>(ir::kFloat32, lanes, cast_to(type), machine, x);
      for (size_t i = 0; i < x.size(); ++i) {
        ASSERT_PRED2(same, decode_half(type, narrow[i]), ir::round_to(type, x[i])) << x[i];
      }
    }
  }
}

TEST_P(OperatorTest, HalfConstantsAreStoredAsBits) {
  for (const auto& [type, bits] : {std::pair(ir::kFloat16, 0xbe00), {ir::kBFloat16, 0xbfc0}}) {
    const Formula formula = [](const Expr& x, const Expr&) { return ir::real(x.type(), -1.5); };
    EXPECT_THAT((evaluate<uint16_t, uint16_t>(type, 4, formula, machine, {0})),
                testing::ElementsAre(bits));
  }
}

TEST_P(OperatorTest, CallsReachLibmLaneByLane) {
  const Formula formula = [](const Expr& x, const Expr& y) {
    return ir::call("hypotf", x.type(), {x, y});
  };
  for (const int lanes : {1, 3}) {
    EXPECT_THAT((evaluate<float, float>(ir::kFloat32, lanes, formula, machine, {3, 5, 8, 0},
                                        {4, 12, 15, -2})),
                testing::ElementsAre(5, 13, 17, 2));
  }
  EXPECT_THAT((evaluate<uint16_t, uint16_t>(ir::kFloat16, 2, formula, machine, {0x4200}, {0x4400})),
              testing::ElementsAre(0x4500));
}

TEST_P(OperatorTest, ShufflesPickLanesOfBothOperands) {
  const Formula formula = [](const Expr& x, const Expr& y) {
    if (!x.type().is_vector()) return x;
    const Expr last = ir::shuffle({ir::shuffle({x, y}, {-1, 7})}, {1});
    const Expr ends = ir::shuffle({ir::shuffle({x}, {0}), last}, {0, 1, 1, 0});
    return ir::shuffle({x, y}, {0, 4, 3, 6}) + ends * 100;
  };
  EXPECT_THAT(
      (evaluate<int32_t, int32_t>(ir::kInt32, 4, formula, machine, {1, 2, 3, 4}, {5, 6, 7, 8})),
      testing::ElementsAre(101, 805, 804, 107));
}

TEST_P(OperatorTest, IndexVectorsCompareAndNarrowExactly) {
  const Expr base = ir::var("base");
  const Expr limit = ir::var("limit");
  const ir::Buffer out = flat_buffer(ir::kInt32);
  const std::vector<int64_t> places{0, 5, -3, 7, 8, 21, 24, int64_t{1} << 32, -(int64_t{1} << 40)};
  const auto [bases, limits] = all_pairs(places);
  for (const Op op : {Op::Lt, Op::Le, Op::Eq, Op::Ne}) {
    for (const int64_t stride : {int64_t{1}, int64_t{-3}, int64_t{1} << 32}) {
      const auto body = [&](const Expr&) {
        const Expr line = ir::ramp(base, ir::index(stride), 8) + 2;
        const Expr holds = ir::cast(ir::kInt32, ir::binary(op, line, limit));
        return ir::store(out, {lanes_from(ir::index(0), 8)},
                         ir::cast(ir::kInt32, line) * 2 + holds);
      };
      Runnable run(for_each_task({out}, {base, limit}, body, machine), machine);
      for (size_t i = 0; i < bases.size(); ++i) {
        std::array<int32_t, 8> got{};
        run(1, {got.data()}, {bases[i], limits[i]});
        for (int lane = 0; lane < 8; ++lane) {
          const int64_t value = bases[i] + (stride * lane) + 2;
          const int64_t holds = ir::fold_integers(op, ir::kIndex, value, limits[i]);
          ASSERT_EQ(got[lane], static_cast<int32_t>((value * 2) + holds));
        }
      }
    }
  }
}

Formula dot_formula(int instruction) {
  return [instruction](const Expr& a, const Expr& b) {
    return ir::dot(instruction, ir::constant(ir::dot_instructions()[instruction].sum, 1000), a, b);
  };
}

TEST_P(OperatorTest, DotsSumNarrowProducts) {
  std::mt19937 random(3);
  std::vector<uint32_t> words{0, 0x80808080, 0x80008000, 0xffffffff, 0x7f7f7f7f};
  while (words.size() < 12) words.push_back(random());
  const auto [a, b] = all_pairs(words);
  int number = -1;
  for (const ir::DotInstruction& dot : ir::dot_instructions()) {
    ++number;
    if (!machine.has(dot.feature) || dot.sum.is_float() || dot.is_halved) continue;
    for (const int lanes : {dot.vector_bytes / 4, 1, 3, 20}) {
      const auto got = evaluate<int32_t>(ir::kUInt32, lanes, dot_formula(number), machine, a, b);
      for (size_t i = 0; i < a.size(); ++i) {
        int64_t sum = 1000;
        for (int shift = 0; shift < 32; shift += dot.a.bits) {
          sum += ir::wrap_to(dot.a, a[i] >> shift) * ir::wrap_to(dot.b, b[i] >> shift);
        }
        ASSERT_EQ(got[i], static_cast<int32_t>(sum)) << dot.name << " with " << lanes << " lanes";
      }
    }
  }
}

TEST(CrossCompiling, WordsThatLieInMemoryAreNotTakenApart) {
  for (int number = 0; number < std::ssize(ir::dot_instructions()); ++number) {
    const ir::DotInstruction& dot = ir::dot_instructions()[number];
    const int lanes = dot.vector_bytes / 4;
    Machine machine = baseline_machine(lanes == 16 ? "avx512" : lanes == 8 ? "avx2" : "neon");
    machine.features.emplace_back(dot.feature);
    const ir::Buffer parts = flat_buffer(dot.b.with_code(ir::TypeCode::UInt));
    const ir::Buffer sums = flat_buffer(dot.sum);
    const auto lines_for = [&](const std::function<Expr(const Expr&)>& word,
                               const ir::Buffer& from) {
      const auto body = [&](const Expr& task) {
        const Expr lane = ir::var("lane");
        const Expr at = task * lanes + lane;
        const Expr sum = ir::dot(number, ir::load(sums, {at}), word(at), word(at));
        return lower::vectorize_loops(
            ir::loop(lane, ir::index(0), ir::index(lanes), ir::LoopKind::Vectorized,
                     ir::store(sums, {at}, sum)),
            machine);
      };
      return std::ranges::count(
          compile_assembly({for_each_task({from, sums}, {}, body, machine)}, machine), '\n');
    };
    const auto joined = [&](bool is_reversed) {
      return lines_for(
          [&](const Expr& at) {
            Expr word = ir::constant(ir::kUInt32, 0);
            for (int k = 0; k < dot.group; ++k) {
              const Expr part = ir::cast(ir::kUInt32, ir::load(parts, {at * dot.group + k}));
              const int64_t place = is_reversed ? dot.group - 1 - k : k;
              word = ir::binary(
                  Op::BitOr, word,
                  ir::binary(Op::Shl, part, ir::constant(ir::kUInt32, place * dot.b.bits)));
            }
            return word;
          },
          parts);
    };
    const ir::Buffer words = flat_buffer(ir::kUInt32);
    const auto whole = lines_for([&](const Expr& at) { return ir::load(words, {at}); }, words);
    EXPECT_EQ(joined(false), whole) << dot.name << " of " << dot.feature;
    EXPECT_GT(joined(true), whole) << dot.name << " of " << dot.feature;
  }
}

TEST(CrossCompiling, EveryDotBecomesItsInstruction) {
  int number = 0;
  for (const ir::DotInstruction& dot : ir::dot_instructions()) {
    const int lanes = dot.vector_bytes / 4;
    Machine machine = baseline_machine(lanes == 16 ? "avx512" : lanes == 8 ? "avx2" : "neon");
    if (dot.sum.is_float()) machine.features.emplace_back(dot.feature);
    ASSERT_TRUE(machine.has(dot.feature));
    const ir::Function function = elementwise(ir::kUInt32, lanes, dot_formula(number++), machine);
    const std::string code = compile_assembly({function}, machine);
    // LLVM may join a vpmaddwd and its sum into one instruction.
    EXPECT_THAT(code, testing::ContainsRegex(dot.name == "vpmaddwd" ? "vpmaddwd|vpdpwssd"
                                                                    : std::string(dot.name)));
  }
}

}  // namespace
}  // namespace einforge::codegen
