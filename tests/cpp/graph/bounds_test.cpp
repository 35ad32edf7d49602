#include "graph/bounds.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "ir/traverse.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::index;
using ir::Op;

/// A sum over I and J of a term that reads `x`.
class Bounds : public testing::Test {
 protected:
  [[nodiscard]] Expr read(const Expr& position, const Expr& extent) const {
    return ir::load(ir::make_buffer("x", ir::kFloat32, {extent}), {position});
  }
  [[nodiscard]] Expr padded(const Expr& condition, const Expr& value) const {
    return ir::guard(condition, value, ir::real(ir::kFloat32, 0));
  }

  [[nodiscard]] Graph checked(const Expr& term, const Expr& rows, const Expr& columns) const {
    Graph graph{.sizes = {{n, 4}, {m, 4}}};
    graph.stages.push_back(
        make_reduce("y", {{i, index(0), rows}}, {{j, index(0), columns}}, sum, term));
    insert_checks(graph);
    return graph;
  }

  static bool has_check(const Graph& graph) { return graph.stages.front().terms[0]->has_check; }

  [[nodiscard]] bool accepts(const Graph& graph, int64_t n_value, int64_t m_value) const {
    return std::ranges::all_of(graph.requirements, [&](const Requirement& requirement) {
      return ir::is_const(
          ir::substitute(requirement.holds, {{n, index(n_value)}, {m, index(m_value)}}), 1);
    });
  }

  Expr i = ir::var("I"), j = ir::var("J"), n = ir::var("n"), m = ir::var("m");
  Expr id = ir::load(ir::make_buffer("ids", ir::kInt32, {index(8)}), {i});
  Reducer sum = make_reducer(ReducerKind::Sum, ir::kFloat32);
};

TEST_F(Bounds, ProvesAPaddedWindowAndKeepsItsGuard) {
  const Expr at = i * 2 + j - 1;
  const Graph graph = checked(
      padded(ir::logical_and(ir::le(index(0), at), ir::lt(at, n)), read(at, n)), n, index(3));
  EXPECT_FALSE(has_check(graph));
  EXPECT_TRUE(graph.requirements.empty());
  EXPECT_EQ(graph.stages[0].terms[0].op(), Op::Guard);
}

TEST_F(Bounds, DemotesAGuardThatProtectsNothing) {
  const Graph graph = checked(padded(ir::le(j, i), read(j, index(8))), index(8), index(8));
  EXPECT_EQ(graph.stages[0].terms[0].op(), Op::Select);
}

TEST_F(Bounds, DemotesGuardsWhoseConditionsAndSidesShareALoad) {
  Expr value = read(i - 1, index(8));
  for (int level = 0; level < 60; ++level) value = padded(ir::lt(value, value * value), value);
  const Graph graph = checked(padded(ir::lt(index(0), i), value), index(8), index(1));
  EXPECT_EQ(ir::collect(graph.stages[0].terms, Op::Guard).size(), 1);
}

TEST_F(Bounds, ReportsAValueThatIsOutOfRange) {
  EXPECT_THAT([&] { return checked(read(i + j, index(9)), index(8), index(3)); },
              testing::ThrowsMessage<OutOfRange>(testing::HasSubstr("can be 9")));
  EXPECT_THROW((void)checked(read(i + 1, n), n, index(1)), OutOfRange);
}

TEST_F(Bounds, ChecksLoadedSubscriptsUnlessTheyAreConfined) {
  const auto needs_check = [&](const Expr& value, const Expr& condition) {
    const Expr term = padded(condition, read(ir::cast(ir::kIndex, value), index(10)));
    return has_check(checked(term, index(8), index(1)));
  };
  const auto number = [](int64_t value) { return ir::constant(ir::kInt32, value); };
  const Expr always = ir::boolean(true);
  EXPECT_TRUE(needs_check(id, always));
  EXPECT_TRUE(needs_check(id, ir::lt(id, number(10))));
  EXPECT_FALSE(needs_check(id - 1, ir::logical_and(ir::lt(number(0), id), ir::le(id, number(10)))));
  EXPECT_FALSE(needs_check(ir::min(ir::max(id, number(0)), number(9)), always));
  EXPECT_FALSE(needs_check(ir::binary(Op::FloorMod, id, number(10)), always));
  EXPECT_FALSE(needs_check(ir::binary(Op::BitAnd, id, number(7)), always));
  // The guard also holds for the lowest int32, since subtracting from that wraps.
  EXPECT_TRUE(needs_check(ir::min(id, number(9)), ir::le(number(0), id - 1)));
}

TEST_F(Bounds, RequiresExactlyWhatAProductOfSizesNeeds) {
  const Graph graph = checked(read(i * m + j, index(16)), n, m);
  EXPECT_FALSE(has_check(graph));
  EXPECT_TRUE(accepts(graph, 2, 8));
  EXPECT_TRUE(accepts(graph, 0, 100));
  EXPECT_FALSE(accepts(graph, 3, 6));
}

class RandomBounds : public Bounds {
 protected:
  int64_t between(int lo, int hi) { return lo + static_cast<int>(random_() % (hi - lo + 1)); }

  Expr subscript(int depth, bool sized) {
    if (depth == 0) {
      const ir::Exprs leaves{i, j, index(between(-2, 6)), i, sized ? n : j};
      return leaves[between(0, 4)];
    }
    const Expr a = subscript(depth - 1, sized);
    const Expr b = subscript(static_cast<int>(between(0, depth - 1)), sized);
    const Expr small = index(between(-2, 4));
    const Expr test = ir::lt(a, small);
    const ir::Exprs choices{a + b,
                            a - b,
                            a * small,
                            a / small,
                            ir::binary(Op::FloorDiv, a, small),
                            ir::binary(Op::FloorMod, a, small),
                            ir::min(a, b),
                            ir::max(a, b),
                            ir::select(test, a, b),
                            a + small,
                            ir::binary(between(0, 1) == 0 ? Op::Mul : Op::FloorMod, a, b),
                            ir::cast(ir::kIndex, ir::cast(ir::kInt8, a * 50))};
    return choices[between(0, 11)];
  }

  Expr condition(int depth, const Expr& position, const Expr& extent, bool sized) {
    if (depth == 0) {
      const Expr a = subscript(1, sized);
      const Expr b = subscript(0, sized);
      const ir::Exprs tests{ir::le(index(0), position), ir::lt(position, extent), ir::lt(a, b),
                            ir::eq(a, b), ir::boolean(true)};
      return tests[between(0, 4)];
    }
    const Expr a = condition(depth - 1, position, extent, sized);
    const Expr b = condition(depth - 1, position, extent, sized);
    const ir::Exprs joined{ir::logical_and(a, b), ir::guard(a, b, ir::boolean(false)),
                           ir::guard(a, ir::boolean(true), b),
                           ir::logical_and(ir::logical_not(a), b)};
    return joined[between(0, 3)];
  }

  struct Case {
    Expr rows, columns, extent, position, guard;
  };

  /// Whether some point under `guard` reads outside, by trying them all.
  bool leaves_range(const Case& c, const Expr& guard, int64_t size) const {
    const Expr outside = ir::logical_and(
        guard, ir::logical_or(ir::lt(c.position, index(0)), ir::le(c.extent, c.position)));
    const auto value = [&](const Expr& e, int64_t row, int64_t column) {
      return ir::as_int(ir::substitute(e, {{n, index(size)}, {i, index(row)}, {j, index(column)}}))
          .value();
    };
    for (int64_t row = 0; row < value(c.rows, 0, 0); ++row) {
      for (int64_t column = 0; column < value(c.columns, row, 0); ++column) {
        if (value(outside, row, column) != 0) return true;
      }
    }
    return false;
  }

  std::mt19937 random_{7};
};

TEST_F(RandomBounds, EveryVerdictAgreesWithEnumeration) {
  constexpr int kTrials = 2000;
  int refused = 0;
  int left_to_checks = 0;
  int required = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const bool sized = trial % 2 == 1;
    Case c{.rows = sized ? n : index(between(0, 6)),
           .columns = between(0, 3) == 0 ? i + between(-1, 1) : index(between(0, 4)),
           .extent = sized && between(0, 1) == 0 ? n : index(between(0, 9))};
    c.position = subscript(static_cast<int>(between(0, 3)), sized);
    c.guard = condition(static_cast<int>(between(0, 2)), c.position, c.extent, sized);
    SCOPED_TRACE(trial);
    Graph graph;
    try {
      graph = checked(padded(c.guard, read(c.position, c.extent)), c.rows, c.columns);
    } catch (const OutOfRange&) {
      ASSERT_TRUE(leaves_range(c, c.guard, 4));
      ++refused;
      continue;
    }
    left_to_checks += has_check(graph) ? 1 : 0;
    required += graph.requirements.empty() ? 0 : 1;
    const bool demoted = graph.stages[0].terms[0].op() == Op::Select;
    for (int64_t size = 0; size < (sized ? 8 : 1); ++size) {
      const bool leaves = leaves_range(c, demoted ? ir::boolean(true) : c.guard, size);
      ASSERT_TRUE(accepts(graph, size, 0) ? !leaves || has_check(graph) : leaves) << size;
    }
  }
  EXPECT_GT(refused, kTrials / 10);
  EXPECT_GT(required, kTrials / 20);
  EXPECT_LT(left_to_checks, kTrials / 6);
}

}  // namespace
}  // namespace einforge::graph
