// Loads, stores, registers and checks.

#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "harness.h"
#include "ir/print.h"

namespace einforge::codegen {
namespace {

using ir::Expr;
using ir::index;
using testing::ElementsAre;

EINFORGE_ON_EACH_ISA(MemoryTest);

/// One page, between two that crash whoever touches them.
class GuardedPage {
 public:
  GuardedPage() { mprotect(begin(), size_, PROT_READ | PROT_WRITE); }
  GuardedPage(const GuardedPage&) = delete;
  GuardedPage& operator=(const GuardedPage&) = delete;
  ~GuardedPage() { munmap(pages_, 3 * size_); }

  [[nodiscard]] uint8_t* begin() const { return static_cast<uint8_t*>(pages_) + size_; }
  [[nodiscard]] uint8_t* end() const { return begin() + size_; }

 private:
  size_t size_ = sysconf(_SC_PAGESIZE);
  void* pages_ = mmap(nullptr, 3 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

/// Copies the first `count` elements at `stride`, and keeps all lanes of the load in a third
/// buffer.
ir::Function masked_copy(ir::Type type, int lanes, int stride, const Expr& count,
                         const Machine& machine) {
  const ir::Buffer from = flat_buffer(type);
  const ir::Buffer to = flat_buffer(type);
  const ir::Buffer seen = flat_buffer(type);
  const auto body = [&](const Expr&) {
    const Expr each = lanes_from(index(0), lanes);
    const Expr at = ir::ramp(index(0), index(stride), lanes);
    const Expr value = ir::masked_load(from, at, ir::lt(each, count));
    return ir::seq(
        {ir::store(to, {at}, value, ir::lt(each, count)), ir::store(seen, {each}, value)});
  };
  const ir::Exprs scalars = count.op() == ir::Op::Var ? ir::Exprs{count} : ir::Exprs{};
  return for_each_task({from, to, seen}, scalars, body, machine);
}

void check_masked_copy(Runnable& run, ir::Type type, int lanes, int stride, int count) {
  const GuardedPage source;
  const GuardedPage target;
  const int bytes = type.bytes();
  const int span = count == 0 ? 0 : (((count - 1) * stride) + 1) * bytes;
  uint8_t* from = source.end() - span;
  uint8_t* to = target.end() - span;
  std::iota(from, source.end(), 1);
  std::vector<uint8_t> seen(static_cast<size_t>(lanes) * bytes, 0xff);
  run(1, {from, to, seen.data()}, {count});
  for (int i = 0; i < span; ++i) ASSERT_EQ(to[i], (i / bytes) % stride == 0 ? from[i] : 0);
  for (int i = 0; i < lanes * bytes; ++i) {
    ASSERT_EQ(seen[i], i / bytes < count ? from[(i / bytes * stride * bytes) + (i % bytes)] : 0);
  }
}

TEST_P(MemoryTest, MaskedLanesTouchNothing) {
  const ir::Type opaque{ir::TypeCode::Opaque, 128};
  for (const ir::Type type : {ir::kInt8, ir::kFloat16, ir::kFloat32, ir::kFloat64, opaque}) {
    for (const int lanes : {native_lanes, 5}) {
      for (const int stride : {1, 3}) {
        SCOPED_TRACE(to_string(type.with_lanes(lanes)) + " at stride " + std::to_string(stride));
        Runnable run(masked_copy(type, lanes, stride, ir::var("count"), machine), machine);
        for (int count = 0; count <= lanes; ++count) {
          check_masked_copy(run, type, lanes, stride, count);
        }
        Runnable fixed(masked_copy(type, lanes, stride, index(3), machine), machine);
        check_masked_copy(fixed, type, lanes, stride, 3);
      }
    }
  }
}

TEST_P(MemoryTest, ScalarMaskKeepsALoadFromItsAddress) {
  const GuardedPage page;
  auto* data = reinterpret_cast<float*>(page.begin());
  std::iota(data, data + 8, 1.0F);
  const ir::Buffer from = flat_buffer(ir::kFloat32);
  const ir::Buffer to = flat_buffer(ir::kFloat32);
  for (const int lanes : {1, 4}) {
    for (const int stride : {1, 2}) {
      const auto body = [&](const Expr& task) {
        const Expr at = ir::ramp((task - 1) * 8, index(stride), lanes);
        const Expr value = ir::masked_load(from, at, ir::lt(index(0), task));
        return ir::store(to, {lanes_from(task * lanes, lanes)}, value);
      };
      std::vector<float> got(static_cast<size_t>(2) * lanes, -1);
      Runnable(for_each_task({from, to}, {}, body, machine), machine)(2, {data, got.data()});
      for (int lane = 0; lane < lanes; ++lane) {
        EXPECT_EQ(got[lane], 0);
        EXPECT_EQ(got[lanes + lane], 1 + (lane * stride));
      }
    }
  }
}

TEST_P(MemoryTest, GathersReadAnywhereAndScattersWriteInOrder) {
  const ir::Buffer places = flat_buffer(ir::kInt32);
  const ir::Buffer from = flat_buffer(ir::kFloat32);
  const ir::Buffer gathered = flat_buffer(ir::kFloat32);
  const ir::Buffer scattered = flat_buffer(ir::kFloat32);
  const Expr offset = ir::var("offset");
  const auto body = [&](const Expr&) {
    const Expr each = lanes_from(index(0), 8);
    const Expr at = ir::cast(ir::kIndex, ir::load(places, {each})) + offset;
    const Expr backwards = ir::load(from, {ir::ramp(index(7), index(-1), 8)});
    const Expr last = ir::load(from, {ir::broadcast(index(7), 8)});
    return ir::seq({ir::store(gathered, {each}, ir::load(from, {at}) + last),
                    ir::store(scattered, {at}, backwards)});
  };
  std::array<int32_t, 8> at{1, -2, 1, 0, 0, -2, 1, 0};
  std::array<float, 8> values{10, 11, 12, 13, 14, 15, 16, 100};
  std::array<float, 8> read{};
  std::array<float, 4> written{};
  Runnable run(for_each_task({places, from, gathered, scattered}, {offset}, body, machine),
               machine);
  run(1, {at.data(), values.data(), read.data(), written.data()}, {2});
  EXPECT_THAT(read, ElementsAre(113, 110, 113, 112, 112, 110, 113, 112));
  EXPECT_THAT(written, ElementsAre(12, 0, 10, 11));
}

TEST_P(MemoryTest, ALoadSeesEarlierStores) {
  const ir::Buffer data = flat_buffer(ir::kInt32);
  const Expr rounds = ir::var("rounds");
  const auto body = [&](const Expr&) {
    const Expr next = ir::load(data, {index(0)}) * 2 + 1;
    const auto put = [&](int place) { return ir::store(data, {index(place)}, next); };
    const Expr repeats = ir::lt(index(0), rounds);
    return ir::seq({put(1), ir::loop(ir::var("i"), index(0), rounds, ir::LoopKind::Serial, put(0)),
                    put(2), ir::branch(repeats, put(0), put(3)), put(4)});
  };
  Runnable run(for_each_task({data}, {rounds}, body, machine), machine);
  std::array<int32_t, 5> values{};
  run(1, {values.data()}, {3});
  EXPECT_THAT(values, ElementsAre(15, 1, 15, 0, 31));
  values = {};
  run(1, {values.data()}, {-2});
  EXPECT_THAT(values, ElementsAre(0, 1, 1, 1, 1));
}

TEST_P(MemoryTest, RegistersMayBeIndexedAtRunTime) {
  const ir::Buffer out = flat_buffer(ir::kInt32);
  const ir::Buffer table = ir::make_buffer("table", ir::kInt32, {index(8)}, ir::Scope::Register);
  const auto body = [&](const Expr& task) {
    const Expr each = lanes_from(index(0), 8);
    return ir::allocate(table, ir::seq({ir::store(table, {each}, ir::cast(ir::kInt32, each) * 10),
                                        ir::store(out, {task}, ir::load(table, {task * 3 + 1}))}));
  };
  std::array<int32_t, 3> got{};
  Runnable(for_each_task({out}, {}, body, machine), machine)(3, {got.data()});
  EXPECT_THAT(got, ElementsAre(10, 40, 70));
}

TEST_P(MemoryTest, OffsetsPassTwoBillionAndPrefetchesLeaveTheBuffer) {
  const ir::Buffer data = flat_buffer(ir::kInt8);
  constexpr int64_t kFar = (int64_t{1} << 32) + 3;
  const auto body = [&](const Expr& task) {
    const Expr at = ir::ramp(task, index(kFar), 2);
    return ir::seq({ir::prefetch(data, {task - kFar}), ir::prefetch(data, {task + (kFar * 9)}),
                    ir::store(data, {at}, ir::load(data, {at}) + 5)});
  };
  void* memory = mmap(nullptr, kFar + 1, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* bytes = static_cast<int8_t*>(memory);
  bytes[kFar] = 1;
  Runnable(for_each_task({data}, {}, body, machine), machine)(1, {memory});
  EXPECT_EQ(bytes[0], 5);
  EXPECT_EQ(bytes[kFar], 6);
  munmap(memory, kFar + 1);
}

TEST_P(MemoryTest, AFailedCheckReportsTheFirstBadActiveLane) {
  const ir::Buffer places = flat_buffer(ir::kInt64);
  const ir::Buffer out = flat_buffer(ir::kInt64);
  const Expr extent = ir::var("extent");
  for (const int lanes : {1, 3, 12}) {
    const auto body = [&](const Expr& task) {
      const Expr each = lanes_from(task * lanes, lanes);
      const Expr at = ir::cast(ir::kIndex, ir::load(places, {each}));
      const Expr outer = ir::check(each, index(12), "outer");
      const Expr inner = ir::check(at, extent, "inner", ir::ne(each, index(1)));
      return ir::store(out, {outer}, ir::cast(ir::kInt64, inner));
    };
    const ir::Function function = for_each_task({places, out}, {extent}, body, machine);
    const std::vector<std::string> messages = ir::check_messages(function);
    Runnable run(function, machine);
    std::array<int64_t, 24> at{0, 99, 9};
    std::array<int64_t, 12> got{};
    const auto outcome = [&](int count) {
      const int32_t status = run(count / lanes, {at.data(), got.data()}, {10});
      return status == 0 ? "passed" : messages.at(status - 1);
    };
    EXPECT_EQ(outcome(12), "passed");
    EXPECT_EQ(got[2], 9);
    EXPECT_EQ(outcome(24), "outer");
    EXPECT_THAT(run.fault, ElementsAre(12, 12));
    for (const int64_t bad : {int64_t{10}, int64_t{-1}, int64_t{1} << 32}) {
      at[7] = bad;
      at[8] = 77;
      EXPECT_EQ(outcome(12), "inner");
      EXPECT_THAT(run.fault, ElementsAre(bad, 10));
    }
  }
}

TEST_P(MemoryTest, StreamingStoresTakeAnyAlignment) {
  constexpr int64_t kTasks = 5;
  ir::Function function = elementwise(
      ir::kInt32, native_lanes, [](const Expr& a, const Expr& b) { return a + b; }, machine);
  const std::string cached = ir::canonical_text(function);
  function.streamed = {function.buffers[2]};
  EXPECT_NE(ir::canonical_text(function), cached);
  Runnable run(function, machine);
  std::vector<int32_t> in(kTasks * native_lanes);
  std::iota(in.begin(), in.end(), 1);
  for (size_t offset = 0; offset < 16; ++offset) {
    std::vector<int32_t> got(in.size() + 16);
    std::vector<int32_t> want = got;
    for (size_t i = 0; i < in.size(); ++i) want[offset + i] = 2 * in[i];
    ASSERT_EQ(run(kTasks, {in.data(), in.data(), &got[offset]}), 0);
    EXPECT_EQ(got, want);
  }
}

}  // namespace
}  // namespace einforge::codegen
