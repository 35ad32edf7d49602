#include "arith/evaluate.h"

#include <gtest/gtest.h>

#include <array>
#include <limits>

#include "support/error.h"

namespace einforge::arith {
namespace {

class EvaluateTest : public testing::Test {
 protected:
  std::optional<int64_t> at(const ir::Expr& e, int64_t m_value, int64_t n_value) {
    return Evaluator({m, n}, std::array{m_value, n_value})(e);
  }

  ir::Expr m = ir::var("m");
  ir::Expr n = ir::var("n");
};

TEST_F(EvaluateTest, FollowsTheRulesOfTheIr) {
  EXPECT_EQ(at(ir::ceil_div(m, 16) * n, 33, 5), 15);
  EXPECT_EQ(at(ir::floor_div(m, 4), -1, 0), -1);
  EXPECT_EQ(at(m / n, -7, 2), -3);
  EXPECT_EQ(at(m / n, 7, 0), 0);
  EXPECT_EQ(at(ir::max(m - n, ir::index(0)), 2, 9), 0);
  EXPECT_EQ(at(ir::logical_and(ir::lt(m, n), ir::logical_not(ir::eq(m, n))), 1, 2), 1);
  EXPECT_EQ(at(ir::cast(ir::kInt8, m) + 1, 127, 0), -128);
  EXPECT_EQ(at(ir::math(ir::MathFn::Abs, {m - n}), 2, 9), 7);
}

TEST_F(EvaluateTest, OverflowGivesNoValue) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  constexpr int64_t kLarge = int64_t{1} << 62;
  EXPECT_EQ(at(m + n, kLarge, kLarge - 1), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(at(m + n, kLarge, kLarge), std::nullopt);
  EXPECT_EQ(at(m - n, kLowest, 1), std::nullopt);
  EXPECT_EQ(at(m / n, kLowest, -1), std::nullopt);
  EXPECT_EQ(at(ir::binary(ir::Op::Shl, m, n), 2, 62), std::nullopt);
  EXPECT_EQ(at(ir::lt(m * n, m), kLarge, 4), std::nullopt);
  EXPECT_EQ(at(ir::select(ir::lt(n, m), n, m * n), kLarge, 4), 4);
}

TEST_F(EvaluateTest, SharedNodesAreComputedOnce) {
  ir::Expr e = m;
  for (int i = 0; i < 200; ++i) e = ir::max(e + 1, e - n);
  EXPECT_EQ(at(e, 0, 0), 200);
}

TEST_F(EvaluateTest, UnknownVariableIsABug) {
  EXPECT_THROW(at(m + ir::var("other"), 1, 1), InternalError);
}

}  // namespace
}  // namespace einforge::arith
