#pragma once

// Threads come from libgomp, which PyTorch also uses, so that two pools never fight for the cores.

#include <filesystem>
#include <optional>

namespace einforge::runtime {

struct Threads {
  int count = 1;
  /// Whether a call uses fewer while OpenMP is set to fewer, as torch.set_num_threads does.
  bool follows_openmp = false;

  [[nodiscard]] int for_this_call() const;
};

/// EINFORGE_NUM_THREADS, else what the affinity mask, the cgroup's quota and OpenMP all allow.
Threads default_threads();

/// The CPUs, rounded up, that the process's cgroup and its parents allow, if they set a limit.
/// `root` stands for "/".
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root);

/// One of the threads that run a parallel region. The team may be smaller than was asked.
struct TeamMember {
  int rank = 0;
  int team_size = 1;
  void* team = nullptr;  ///< Tells it from other teams.

  /// Returns when every member has called it.
  void wait_for_team() const;
};

/// Calls `body` on up to `threads` threads, this one included, and returns when all have finished.
void run_team(int threads, void (*body)(void* context, TeamMember member) noexcept, void* context);

}  // namespace einforge::runtime
