#include "interpreter/reference.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <random>

#include "einforge/error.h"
#include "interpreter/scalar.h"

namespace einforge::interpreter {
namespace {

using graph::Axis;
using graph::Graph;
using ir::Expr;
using ir::index;
using ir::Op;
using testing::ElementsAre;

class Reference : public testing::Test {
 protected:
  /// Runs `stage` over `data`, as `x`.
  std::array<float, 4> run(graph::Stage stage) {
    std::array<float, 4> result{};
    const ir::Buffer y = stage.outputs[0];
    const Graph graph{.inputs = {{"x", x}}, .stages = {std::move(stage)}, .outputs = {{"y", y}}};
    run_reference(graph, {.inputs = {data.data()}, .outputs = {result.data()}});
    return result;
  }

  [[nodiscard]] Expr at(const Expr& position) const { return ir::load(x, {position}); }

  std::array<float, 4> data{1, 2, 3, 4};
  ir::Buffer x = ir::make_buffer("x", ir::kFloat32, {index(4)});
  Expr p = ir::var("P");
  std::vector<Axis> axes{{p, index(0), index(4)}};
};

TEST_F(Reference, ChecksAccessesThatTheGraphDoesNot) {
  EXPECT_THAT([&] { run(graph::make_map("y", axes, at(p + 1))); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("'x' (index 4, extent 4)")));
}

TEST_F(Reference, EvaluatesOneSideOfAGuardAndBothOfASelect) {
  const Expr inside = ir::lt(p, index(3));
  EXPECT_THAT(run(graph::make_map("y", axes, ir::guard(inside, at(p + 1), at(p - 3)))),
              ElementsAre(2, 3, 4, 1));
  EXPECT_THROW(run(graph::make_map("y", axes, ir::select(inside, at(p + 1), at(p)))), Error);
}

TEST_F(Reference, DoesNotReuseAGuardedLoadOutsideItsGuard) {
  const Expr odd = ir::eq(ir::floor_mod(p, 2), index(1));
  const Expr value = ir::guard(odd, at(p), ir::real(ir::kFloat32, 0)) + at(p);
  EXPECT_THAT(run(graph::make_map("y", axes, value)), ElementsAre(1, 4, 3, 8));
}

TEST_F(Reference, VisitsASharedNodeOnce) {
  Expr value = at(p);
  for (int i = 0; i < 100; ++i) value = value + value;
  EXPECT_EQ(run(graph::make_map("y", axes, value))[0], std::ldexp(1.0F, 100));
}

TEST_F(Reference, SumsInFloat64) {
  data = {1e8, 1, -1e8, 1};
  const graph::Reducer sum = graph::make_reducer(graph::ReducerKind::Sum, ir::kFloat32);
  EXPECT_EQ(run(graph::make_reduce("y", {}, axes, sum, at(p)))[0], 2);
}

TEST_F(Reference, AnUpdateReadsTheOldContentsAndWritesInPlace) {
  run({.kind = graph::StageKind::Update,
       .outputs = {ir::make_buffer("y", ir::kFloat32, x->shape)},
       .inner = axes,
       .terms = {at(p)},
       .reducer = graph::make_reducer(graph::ReducerKind::Sum, ir::kFloat32),
       .target = x,
       .indices = {index(3) - p}});
  EXPECT_THAT(data, ElementsAre(5, 5, 5, 5));
}

// The compiler folds constants with other code, so each checks the other.
TEST(Scalar, IntegerOperatorsAgreeWithConstantFolding) {
  const std::array<int64_t, 12> values{0, 1, -1, 2, -7, 7, 8, 31, 64, -128, INT32_MIN, INT64_MIN};
  for (const ir::Type type :
       {ir::kInt8, ir::kUInt8, ir::kInt32, ir::kUInt32, ir::kInt64, ir::kUInt64}) {
    for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::FloorDiv, Op::FloorMod, Op::Min,
                        Op::Max, Op::Lt, Op::Le, Op::BitXor, Op::Shl, Op::Shr}) {
      for (const int64_t first : values) {
        for (const int64_t second : values) {
          const int64_t a = ir::wrap_to(type, first);
          const int64_t b = ir::wrap_to(type, second);
          ASSERT_EQ(apply(op, type, {.integer = a}, {.integer = b}).integer,
                    ir::fold_integers(op, type, a, b));
        }
      }
    }
  }
}

TEST(Scalar, HalvesKeepTheirBitsAndRoundAsConstantsDo) {
  std::mt19937 random(5);
  for (const ir::Type type : {ir::kFloat16, ir::kBFloat16}) {
    for (int64_t bits = 0; bits <= 0xFFFF; ++bits) {
      const Cell value = reinterpret(type, ir::kUInt16, {.integer = bits});
      ASSERT_EQ(reinterpret(ir::kUInt16, type, value).integer, bits);
      const double next = reinterpret(type, ir::kUInt16, {.integer = bits + 1}).real;
      for (const double share : {0.5, static_cast<double>(random() % 1000) / 1000}) {
        const double between = value.real + ((next - value.real) * share);
        if (std::isnan(between)) continue;
        ASSERT_EQ(rounded(type, between), ir::round_to(type, between));
      }
    }
  }
}

}  // namespace
}  // namespace einforge::interpreter
