#include "runtime/executor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <fstream>
#include <numeric>
#include <thread>

#include "support/error.h"

namespace einforge::runtime {
namespace {

namespace fs = std::filesystem;

using ir::Slot;
using ir::Space;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// buffers[0][task] += 1, atomically, so that a task that ran twice shows.
int32_t count(void* const* buffers, const int64_t*, int64_t begin, int64_t end, int64_t*) {
  for (int64_t i = begin; i < end; ++i) ++std::atomic_ref(static_cast<int64_t*>(buffers[0])[i]);
  return 0;
}

/// buffers[0] = reversed buffers[1] + 1, by way of the private buffers[2].
int32_t mirror(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end, int64_t*) {
  auto* own = static_cast<volatile int64_t*>(buffers[2]);
  for (int64_t i = begin; i < end; ++i) {
    *own = static_cast<int64_t*>(buffers[1])[scalars[0] - 1 - i];
    std::this_thread::yield();
    static_cast<int64_t*>(buffers[0])[i] = *own + 1;
  }
  return 0;
}

int32_t fail_at_7(void* const*, const int64_t*, int64_t begin, int64_t end, int64_t* fault) {
  fault[0] = -3;
  fault[1] = 10;
  return begin <= 7 && 7 < end ? 2 : 0;
}

/// Task 0 waits until another thread has done task 1, which has the same owner.
int32_t wait_for_help(void* const* buffers, const int64_t*, int64_t begin, int64_t, int64_t*) {
  std::atomic_ref helped(*static_cast<int64_t*>(buffers[0]));
  if (begin == 1) helped = 1;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (begin == 0 && helped == 0) {
    if (std::chrono::steady_clock::now() > deadline) return 1;
    std::this_thread::yield();
  }
  return 0;
}

int32_t record_addresses(void* const* buffers, const int64_t*, int64_t, int64_t, int64_t*) {
  std::copy_n(buffers + 1, 4, static_cast<void**>(buffers[0]));
  return 0;
}

enum Function : uint8_t { kCount, kMirror, kFailAt7, kWaitForHelp, kRecordAddresses };

class ExecutorTest : public testing::TestWithParam<int> {
 protected:
  void add(Function function, bool parallel, std::vector<Slot> buffers = {{}}) {
    phase.launches.push_back({"t", function, n, parallel, std::move(buffers), {n}, {n * 8, n * 8}});
  }

  [[nodiscard]] Executor executor(int threads = GetParam()) const {
    std::vector<Routine> routines{{count, {}},
                                  {mirror, {}},
                                  {fail_at_7, {"first", "second"}},
                                  {wait_for_help, {"nobody helped"}},
                                  {record_addresses, {}}};
    return {phase, routines, {n}, {threads, false}};
  }

  static void run(const Executor& executor, std::vector<int64_t>& data) {
    executor.run(std::array<void*, 1>{data.data()}, {}, std::array{std::ssize(data)});
  }

  ir::Expr n = ir::var("n");
  ir::Phase phase;
};

TEST_P(ExecutorTest, EachTaskOfEachLaunchRunsOnce) {
  for (const bool parallel : {false, true, true, false, false, true, true, false}) {
    add(kCount, parallel);
  }
  const Executor counting = executor();
  for (const int tasks : {0, 1, 2, 7, 1000, 7}) {
    std::vector<int64_t> data(tasks);
    run(counting, data);
    EXPECT_EQ(data, std::vector<int64_t>(tasks, 8));
  }
}

TEST_P(ExecutorTest, ATimedRunDoesTheSameWorkAndTimesTheLaunchesThatRan) {
  for (const bool parallel : {false, true, true, false, true, false}) add(kCount, parallel);
  phase.launches[2].tasks = ir::index(0);
  std::vector<int64_t> data(100'000);
  const auto ran = testing::Gt(0);
  EXPECT_THAT(
      executor().time_launches(std::array<void*, 1>{data.data()}, {}, std::array{std::ssize(data)}),
      testing::ElementsAre(ran, ran, 0, ran, ran, ran));
  EXPECT_EQ(data, std::vector<int64_t>(data.size(), 5));
}

TEST_P(ExecutorTest, ALaunchSeesAllThatTheEarlierOnesWrote) {
  phase.shared_bytes = {n * 8};
  const Slot argument{Space::Argument, 0};
  const Slot shared{Space::Shared, 0};
  for (const int serial : {0, 1, 2, 0}) {
    add(kMirror, serial != 1, {shared, argument, {Space::Private, 1}});
    add(kMirror, serial != 2, {argument, shared, {Space::Private, 1}});
  }
  std::vector<int64_t> data(200);
  std::iota(data.begin(), data.end(), 0);
  run(executor(), data);
  for (int i = 0; i < 200; ++i) ASSERT_EQ(data[i], i + 8);
}

TEST_P(ExecutorTest, AFailedCheckStopsTheRun) {
  add(kFailAt7, true);
  add(kCount, true);
  std::vector<int64_t> data(100);
  EXPECT_THAT([&] { run(executor(), data); },
              ThrowsMessage<Error>(HasSubstr("second (index -3, extent 10)")));
  EXPECT_EQ(data, std::vector<int64_t>(100));
}

TEST_P(ExecutorTest, AThreadThatIsHeldUpGetsHelp) {
  add(kWaitForHelp, true);
  std::vector<int64_t> data(2 * (GetParam() + 1));
  EXPECT_NO_THROW(run(executor(GetParam() + 1), data));
}

TEST_P(ExecutorTest, ScratchIsAlignedStaggeredAndKept) {
  phase.shared_bytes = {n * 8, n * 8};
  add(kRecordAddresses, false,
      {{}, {Space::Shared, 0}, {Space::Shared, 1}, {Space::Private, 0}, {Space::Private, 1}});
  std::vector<int64_t> first(4096);
  std::vector<int64_t> second(4096);
  run(executor(), first);
  run(executor(), second);
  EXPECT_EQ(first, second);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(first[i] % 64, 0);
  for (int i = 1; i < 4; ++i) EXPECT_GE(first[i] - first[i - 1], 4096 * 8);
  EXPECT_NE((first[1] - first[0]) % 4096, 0);
  EXPECT_NE((first[3] - first[2]) % 4096, 0);
}

TEST_P(ExecutorTest, ScratchThatOverflowsIsRefused) {
  phase.shared_bytes = {n * n};
  EXPECT_THAT([&] { executor().run({}, {}, std::array{int64_t{1} << 32}); },
              ThrowsMessage<Error>(HasSubstr("intermediate tensors")));
}

INSTANTIATE_TEST_SUITE_P(Threads, ExecutorTest, testing::Values(1, 2, 5, 24));

TEST(Cgroup, TheTightestQuotaOnThePathCounts) {
  const fs::path root = fs::path(testing::TempDir()) / ("cgroup" + std::to_string(getpid()));
  const auto write = [&](const fs::path& path, const char* text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  EXPECT_EQ(cgroup_cpu_limit(root), std::nullopt);

  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), std::nullopt);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), 3);

  write("proc/self/cgroup", "3:cpuset:/pod\n2:cpu,cpuacct:/docker/1f\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_limit(root), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), 1);
  fs::remove_all(root);
}

}  // namespace
}  // namespace einforge::runtime
