#include "codegen/llvm/lockstep.h"

#include "harness.h"

namespace einforge::codegen {
namespace {

using ir::Expr;

constexpr int kLanes = 4;
constexpr int kSteps = 10;

Expr vector_at(int64_t position) { return lanes_from(ir::index(position * kLanes), kLanes); }

/// For each of `count` vectors, to[i + 1] is from[i], doubled and increased kSteps times.
ir::Stmts chains(const ir::Buffer& from, const ir::Buffer& to, int count) {
  ir::Stmts stores;
  for (int i = 0; i < count; ++i) {
    Expr value = ir::load(from, {vector_at(i)});
    for (int step = 0; step < kSteps; ++step) value = (value + value) + ir::real(value.type(), 1);
    stores.push_back(ir::store(to, {vector_at(i + 1)}, value));
  }
  return stores;
}

TEST(Lockstep, TakesAStepOfEachChainInTurn) {
  const ir::Buffer from = flat_buffer(ir::kFloat64);
  const ir::Stmts stores = chains(from, flat_buffer(ir::kFloat64), 6);
  const Lockstep lockstep = lockstep_of(stores);
  ASSERT_EQ(lockstep.statements, 4);
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(lockstep.order[i], ir::load(from, {vector_at(i)}));
    EXPECT_EQ(lockstep.order[lockstep.order.size() - 4 + i], ir::as<ir::Store>(stores[i])->value);
  }
}

TEST(Lockstep, LeavesShortChainsAlone) {
  const ir::Buffer data = flat_buffer(ir::kFloat64);
  const ir::Stmt copy = ir::store(data, {vector_at(0)}, ir::load(data, {vector_at(1)}));
  EXPECT_THAT(lockstep_of(ir::Stmts{copy, copy}).order, testing::IsEmpty());
}

TEST(Lockstep, AChainSeesWhatTheOneBeforeHasStored) {
  const Machine machine = detect_machine("", 1);
  const ir::Buffer data = flat_buffer(ir::kFloat64);
  const auto body = [&](const Expr& /*task*/) { return ir::seq(chains(data, data, 4)); };
  std::vector<double> values(size_t{5} * kLanes);
  ASSERT_EQ(Runnable(for_each_task({data}, {}, body, machine), machine)(1, {values.data()}), 0);
  EXPECT_EQ(values.back(), static_cast<double>((int64_t{1} << (4 * kSteps)) - 1));
}

}  // namespace
}  // namespace einforge::codegen
