#include "runtime/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <string>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "support/integer.h"
#include "support/settings.h"

// libgomp's stable ABI. Pragmas would bind a clang build to another runtime than PyTorch's.
extern "C" {
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
void GOMP_barrier();
int omp_get_max_threads();
int omp_get_num_threads();
int omp_get_thread_num();
int omp_pause_resource_all(int kind);
}

namespace einforge::runtime {
namespace {

namespace fs = std::filesystem;

// A child of fork would wait for ever on workers that only its parent has. So the workers are
// dismissed first, and each process hires new ones when it next needs them. This is set up on
// loading, since the workers may be PyTorch's, hired before any kernel ran.
[[gnu::constructor]] void dismiss_workers_before_fork() {
  constexpr int kSoftPause = 1;
  pthread_atfork([] { omp_pause_resource_all(kSoftPause); }, nullptr, nullptr);
}

/// ThreadSanitizer cannot see how libgomp orders a team's threads, so it is told.
#ifdef __SANITIZE_THREAD__
void hand_over(void* team) { __tsan_release(team); }
void take_over(void* team) { __tsan_acquire(team); }
#else
void hand_over(void* /*team*/) {}
void take_over(void* /*team*/) {}
#endif

std::optional<int> affinity_count() {
  std::array<cpu_set_t, 8> mask{};  // One holds only 1024 CPUs.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return std::nullopt;
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

/// "max" in version 2, and -1 in version 1, mean no limit.
std::optional<int64_t> quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_div(quota, period);
}

}  // namespace

int Threads::for_this_call() const {
  return follows_openmp ? std::min(count, omp_get_max_threads()) : count;
}

std::optional<int> cgroup_cpu_limit(const fs::path& root) {
  std::optional<int> limit;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      if (const auto quota = quota_of(mount / path)) {
        limit = static_cast<int>(std::min<int64_t>(*quota, limit.value_or(settings::kMaxThreads)));
      }
      if (path.empty()) break;
    }
  }
  return limit;
}

Threads default_threads() {
  if (const auto count = settings::num_threads()) return {*count, false};
  static const int kQuota = cgroup_cpu_limit("/").value_or(settings::kMaxThreads);
  return {std::min({kQuota, affinity_count().value_or(kQuota), omp_get_max_threads()}), true};
}

void TeamMember::wait_for_team() const {
  if (team_size == 1) return;
  hand_over(team);
  GOMP_barrier();
  take_over(team);
}

void run_team(int threads, void (*body)(void*, TeamMember) noexcept, void* context) {
  auto enter = [&](void* team) {
    body(context, {omp_get_thread_num(), omp_get_num_threads(), team});
  };
  const auto start = [](void* team) {
    take_over(team);
    (*static_cast<decltype(enter)*>(team))(team);
    hand_over(team);
  };
  hand_over(&enter);
  GOMP_parallel(start, &enter, threads, 0);
  take_over(&enter);
}

}  // namespace einforge::runtime
