#include "arith/simplify.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "arith/range.h"
#include "ir/print.h"

namespace einforge::arith {
namespace {

using ir::Expr;
using ir::index;
using ir::Op;

/// Three nested loops, whose inner bounds depend on the outer variables, and expressions in them.
class RandomIndices : public testing::Test {
 protected:
  int pick(int low, int high) { return low + static_cast<int>(engine() % (high - low + 1)); }

  Expr random_expr(int depth, size_t visible) {
    if (depth == 0)
      return visible == 0 || pick(0, 3) == 0 ? index(pick(-9, 9)) : vars[engine() % visible];
    const Expr a = random_expr(depth - 1, visible);
    const Expr b = random_expr(pick(0, depth - 1), visible);
    switch (pick(0, 10)) {
      case 0:
      case 1: return a + b;
      case 2: return a - b;
      case 3: return a * pick(-8, 8);
      case 4: return ir::floor_div(a, pick(1, 8));
      case 5: return ir::floor_mod(a, pick(1, 8));
      case 6: return a / index(pick(-3, 8));
      case 7: return ir::min(a, b);
      case 8: return ir::max(a, b);
      case 9: return a * b;
      default: {
        const Op op = std::array{Op::Lt, Op::Le, Op::Eq, Op::Ne}[pick(0, 3)];
        const Expr condition = ir::binary(op, a, b);
        return ir::select(pick(0, 1) == 0 ? condition : ir::logical_not(condition), a,
                          index(pick(0, 3)));
      }
    }
  }

  Simplifier random_loops() {
    Simplifier facts;
    loops.clear();
    for (size_t i = 0; i < vars.size(); ++i) {
      const Expr begin = random_expr(pick(0, 1), i);
      loops.emplace_back(begin, ir::min(begin + pick(1, 5), random_expr(1, i) + 12));
      facts.bind(vars[i], loops[i].first, loops[i].second);
    }
    return facts;
  }

  void each_point(const std::function<void()>& body, size_t depth = 0) {
    if (depth == vars.size()) {
      body();
      return;
    }
    const int64_t end = value(loops[depth].second);
    for (int64_t i = value(loops[depth].first); i < end; ++i) {
      point[vars[depth]] = index(i);
      each_point(body, depth + 1);
    }
  }

  int64_t value(const Expr& e) const { return ir::substitute(e, point)->integer; }

  std::mt19937 engine{7};
  ir::Exprs vars{ir::var("i"), ir::var("j"), ir::var("k")};
  std::vector<std::pair<Expr, Expr>> loops;
  ir::ExprMap point;
};

TEST_F(RandomIndices, SimplifyingKeepsValuesAndBoundsHold) {
  int changed = 0;
  const char* asked = std::getenv("EINFORGE_RANDOM_INDICES");
  const int rounds = asked != nullptr ? std::stoi(asked) : 1500;
  for (int round = 0; round < rounds && !HasFailure(); ++round) {
    Simplifier facts = random_loops();
    const Expr e = random_expr(pick(1, 4), vars.size());
    const Expr simple = facts(e);
    const Interval bounds = facts.bounds(e);
    const int64_t most = facts.upper_bound(e);
    const auto possible = residues(simple, 4);
    changed += simple != e ? 1 : 0;
    each_point([&] {
      const int64_t want = value(e);
      ASSERT_EQ(value(simple), want) << to_string(e) << " became " << to_string(simple);
      ASSERT_TRUE(bounds.lo <= want && want <= bounds.hi && want <= most) << to_string(e);
      ASSERT_TRUE(!possible || possible->contains(want & 3)) << to_string(simple);
    });
  }
  EXPECT_GT(changed, 700);
}

TEST_F(RandomIndices, RangesCoverEveryValue) {
  int bounded = 0;
  for (int round = 0; round < 1000 && !HasFailure(); ++round) {
    random_loops();
    const Expr e = random_expr(pick(1, 3), vars.size());
    const Range range = range_of(e, {{vars[2], Range::from(loops[2].first, loops[2].second)}});
    bounded += range.is_bounded() ? 1 : 0;
    each_point([&] {
      ASSERT_TRUE(!range.first || value(range.first) <= value(e)) << to_string(e);
      ASSERT_TRUE(!range.last || value(e) <= value(range.last)) << to_string(e);
    });
  }
  EXPECT_GT(bounded, 600);
}

TEST(Simplify, SeesThroughTilesOfAnUnknownSize) {
  const Expr n = ir::var("n");
  const Expr tile = ir::var("tile");
  const Expr i = ir::var("i");
  Simplifier facts;
  facts.bind_size(n);
  facts.bind(tile, index(0), ir::ceil_div(n, 64));
  facts.bind(i, index(0), ir::min(index(64), n - tile * 64));
  const Expr position = tile * 64 + i;
  EXPECT_EQ(facts(ir::floor_div(position, 64)), tile);
  EXPECT_EQ(facts(ir::floor_mod(position, 64)), i);
  EXPECT_TRUE(facts.proves(ir::lt(position, n)));
  EXPECT_FALSE(facts.proves(ir::lt(position + 1, n)));
  EXPECT_EQ(facts.upper_bound(ir::min(tile * 64 + 66, n) - ir::max(tile * 64 - 2, index(0))), 68);
}

TEST(Simplify, AQuotientAndItsRemainderRejoin) {
  const Expr x = ir::var("i") * 3 + 7;
  EXPECT_EQ(simplify_address(ir::floor_div(x, 5) * 10 + ir::floor_mod(x, 5) * 2), simplify(x * 2));
  EXPECT_TRUE(
      ir::contains(simplify_address(ir::floor_div(x, 5) * 6 + ir::floor_mod(x, 5)), index(5)));
}

TEST(Simplify, TailsHaveFewLengths) {
  const Expr extent = ir::min(index(96), index(1000) - ir::var("tile") * 96);
  EXPECT_EQ(residues(extent, 16), (std::set<int64_t>{0, 8}));
  EXPECT_EQ(residues(extent, 64), std::nullopt);
}

}  // namespace
}  // namespace einforge::arith
