// Loop nests that really leave their buffers, as a faulty emitter would make them.

#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "codegen/host.h"
#include "driver/native_code.h"
#include "einforge/error.h"

namespace einforge::driver {
namespace {

using ir::Expr;
using ir::index;
using ir::LoopKind;
using ir::Stmt;
using lower::ArgumentLayout;

/// `x`, `y` and `ids` have n elements, and `table` has 3 rows of 8. All lie in far larger blocks.
class CheckedAccesses : public testing::TestWithParam<std::string> {
 protected:
  CheckedAccesses() { std::iota(ids_data.begin(), ids_data.end(), 0); }

  /// 16 lanes, twice.
  static Stmt vectors(const std::function<Stmt(const Expr&)>& body) {
    const Expr step = ir::var("step");
    const Expr lane = ir::var("lane");
    return ir::loop(
        step, index(0), index(2), LoopKind::Serial,
        ir::loop(lane, index(0), index(16), LoopKind::Vectorized, body(step * 16 + lane)));
  }

  Stmt copy_from(const std::function<Expr(const Expr&)>& position) {
    return vectors([&](const Expr& i) { return ir::store(y, {i}, ir::load(x, {position(i)})); });
  }

  /// The error, if there is one. `values` are n and, for the strided layout, the table's stride.
  std::string run(const Stmt& nest, const std::vector<int64_t>& values = {32}) {
    const Blueprint blueprint{.machine = codegen::detect_machine(GetParam(), 1), .debug = true};
    const runtime::NativeProgram native =
        compile_module(blueprint, {.arguments = {x, y, ids, table}, .run = nest},
                       values.size() > 1 ? ArgumentLayout::Strided : ArgumentLayout::Dense);
    ir::Exprs variables{n};
    if (values.size() > 1) variables.push_back(native.program.strides[3][0]);
    const runtime::Executor executor(native.program.run, native.routines, variables, {1, false});
    const std::vector<void*> arguments{&x_data[100], &y_data[100], ids_data.data(), &x_data[100]};
    try {
      executor.run(arguments, {}, values);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  Expr n = ir::var("n");
  ir::Buffer x = ir::make_buffer("x", ir::kFloat32, {n});
  ir::Buffer y = ir::make_buffer("y", ir::kFloat32, {n});
  ir::Buffer ids = ir::make_buffer("ids", ir::kInt32, {n});
  ir::Buffer table = ir::make_buffer("table", ir::kFloat32, {index(3), index(8)});
  std::vector<float> x_data = std::vector<float>(400, 1);
  std::vector<float> y_data = std::vector<float>(400, 0);
  std::vector<int32_t> ids_data = std::vector<int32_t>(64);
};

std::string outside(const std::string& access, const std::string& where, int position, int extent) {
  return "a " + access + " is outside the " + where + " (index " + std::to_string(position) +
         ", extent " + std::to_string(extent) + ")";
}

TEST_P(CheckedAccesses, VectorReads) {
  const auto fault = [](int position) { return outside("read", "elements of 'x'", position, 32); };
  EXPECT_EQ(run(copy_from([](const Expr& i) { return i; })), "");
  EXPECT_EQ(run(copy_from([](const Expr& i) { return i + 1; })), fault(32));
  EXPECT_EQ(run(copy_from([](const Expr& i) { return i - 1; })), fault(-1));
  EXPECT_EQ(run(copy_from([](const Expr& i) { return index(31) - i; })), "");
  EXPECT_EQ(run(copy_from([](const Expr& i) { return index(30) - i; })), fault(-1));
  EXPECT_EQ(run(copy_from([](const Expr& i) { return i * 2; })), fault(32));
  EXPECT_EQ(run(copy_from([&](const Expr&) { return n; })), fault(32));
}

TEST_P(CheckedAccesses, AFailedWriteWritesNothing) {
  const Stmt nest = vectors([&](const Expr& i) { return ir::store(y, {i + 1}, ir::load(x, {i})); });
  EXPECT_EQ(run(nest), outside("write", "elements of 'y'", 32, 32));
  EXPECT_EQ(y_data[100 + 16], 1);
  EXPECT_EQ(y_data[100 + 32], 0);
}

TEST_P(CheckedAccesses, OnlyLanesThatAreOnCount) {
  const auto masked = [&](int read_beyond, int write_beyond) {
    return vectors([&](const Expr& i) {
      const Expr value =
          ir::guard(ir::lt(i, n + read_beyond), ir::load(x, {i}), ir::real(ir::kFloat32, 0));
      return ir::branch(ir::lt(i, n + write_beyond), ir::store(y, {i}, value));
    });
  };
  EXPECT_EQ(run(masked(0, 0), {21}), "");
  EXPECT_EQ(run(masked(0, 1), {21}), outside("write", "elements of 'y'", 21, 21));
  EXPECT_EQ(run(masked(1, 1), {21}), outside("read", "elements of 'x'", 21, 21));
}

TEST_P(CheckedAccesses, GathersAndScatters) {
  const auto id = [&](const Expr& i) { return ir::cast(ir::kIndex, ir::load(ids, {i})); };
  const Stmt scatter =
      vectors([&](const Expr& i) { return ir::store(y, {id(i)}, ir::load(x, {i})); });
  EXPECT_EQ(run(copy_from(id)), "");
  EXPECT_EQ(run(scatter), "");
  ids_data[19] = -7;
  EXPECT_EQ(run(copy_from(id)), outside("read", "elements of 'x'", -7, 32));
  EXPECT_EQ(run(scatter), outside("write", "elements of 'y'", -7, 32));
}

TEST_P(CheckedAccesses, ScratchTiles) {
  const ir::Buffer tile = ir::make_buffer("t", ir::kFloat32, {n - 2}, ir::Scope::Tile);
  const Stmt fill = vectors([&](const Expr& i) { return ir::store(tile, {i}, ir::load(x, {i})); });
  EXPECT_EQ(run(ir::allocate(tile, fill), {34}), "");
  EXPECT_EQ(run(ir::allocate(tile, fill), {33}), outside("write", "scratch tile of 't'", 31, 31));
}

TEST_P(CheckedAccesses, Registers) {
  const ir::Buffer held = ir::make_buffer("r", ir::kFloat32, {index(2)}, ir::Scope::Register);
  const auto through = [&](int slot) {
    return ir::allocate(held, ir::seq({ir::store(held, {index(1)}, ir::load(x, {index(0)})),
                                       ir::store(y, {index(0)}, ir::load(held, {index(slot)}))}));
  };
  EXPECT_EQ(run(through(1)), "");
  EXPECT_EQ(run(through(2)), outside("read", "registers of 'r'", 2, 2));
}

TEST_P(CheckedAccesses, StridesOfEitherSign) {
  const auto read = [&](int row, int column) {
    return ir::store(y, {index(0)}, ir::load(table, {index(row), index(column)}));
  };
  for (const int64_t stride : {10, -10}) {
    EXPECT_EQ(run(read(0, 7), {32, stride}), "");
    EXPECT_EQ(run(read(2, 0), {32, stride}), "");
    EXPECT_EQ(run(read(3, 0), {32, stride}),
              outside("read", "elements of 'table'", stride > 0 ? 30 : -10, 28));
  }
}

INSTANTIATE_TEST_SUITE_P(Host, CheckedAccesses, testing::ValuesIn(codegen::host_isas()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace einforge::driver
