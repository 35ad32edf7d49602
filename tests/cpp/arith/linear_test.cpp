#include "arith/linear.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace einforge::arith {
namespace {

constexpr int kReach = 4;

bool satisfies(const Inequalities& rows, const Point& point) {
  return std::ranges::all_of(rows, [&](const Linear& row) { return value_at(row, point) >= 0; });
}

/// Over three variables, each within kReach of 0.
Inequalities random_system(std::mt19937& random) {
  const auto up_to = [&](int most) { return static_cast<int>(random() % (2 * most + 1)) - most; };
  Inequalities rows;
  for (int variable = 0; variable < 3; ++variable) {
    for (const int sign : {1, -1}) rows.push_back({{{variable, sign}}, kReach});
  }
  for (int count = 3 + up_to(2); count > 0; --count) {
    Linear& row = rows.emplace_back(Linear{.offset = up_to(8)});
    for (int variable = 0; variable < 3; ++variable) {
      if (const int scale = up_to(5); scale != 0) row.terms.push_back({variable, scale});
    }
  }
  return rows;
}

bool has_solution(const Inequalities& rows, int first) {
  for (int y = -kReach; y <= kReach; ++y) {
    for (int z = -kReach; z <= kReach; ++z) {
      if (satisfies(rows, {{0, first}, {1, y}, {2, z}})) return true;
    }
  }
  return false;
}

TEST(Linear, AgreesWithEnumeration) {
  std::mt19937 random(1);
  int exact = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    SCOPED_TRACE(trial);
    const Inequalities rows = random_system(random);
    Effort effort(1'000'000);
    const Projection shadow = project(rows, {true}, effort);
    bool solvable = false;
    for (int x = -kReach; x <= kReach; ++x) {
      const bool truth = has_solution(rows, x);
      const bool in_shadow = !shadow.is_empty && satisfies(shadow.rows, {{0, x}});
      ASSERT_TRUE(shadow.is_exact ? in_shadow == truth : in_shadow || !truth);
      solvable |= truth;
    }
    exact += shadow.is_exact ? 1 : 0;
    const Search search = find_point(rows, effort);
    ASSERT_TRUE(search.is_complete);
    ASSERT_EQ(search.point.has_value(), solvable);
    ASSERT_TRUE(!solvable || satisfies(rows, *search.point));
  }
  EXPECT_GT(exact, 100);
}

TEST(Linear, ClaimsNothingOnceItsEffortIsSpent) {
  const Inequalities contradiction{{{{0, 1}}, -1}, {{{0, -1}}, 0}};
  Effort none(0);
  EXPECT_FALSE(find_point(contradiction, none).is_complete);
  const Projection shadow = project(contradiction, {}, none);
  EXPECT_FALSE(shadow.is_empty || shadow.is_exact);
}

TEST(Linear, RefusesCoefficientsThatOverflow) {
  const Linear large{{{0, kLargestCoefficient}}, 0};
  EXPECT_FALSE(combine(1, large, 1, large));
  EXPECT_TRUE(combine(1, large, -1, large).value().terms.empty());
}

}  // namespace
}  // namespace einforge::arith
