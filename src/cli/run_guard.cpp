#include "cli/run_guard.h"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>

namespace einforge::cli {
namespace {

constexpr auto kReasons = std::to_array<std::pair<int, std::string_view>>({
    {SIGALRM, "einforge: one run took longer than EXPECTED_TIMEOUT\n"},
    {SIGSEGV, "einforge: the kernel crashed with SIGSEGV, a bad memory access\n"},
    {SIGBUS, "einforge: the kernel crashed with SIGBUS, a bad memory access\n"},
    {SIGFPE, "einforge: the kernel crashed with SIGFPE, such as from a division by zero\n"},
    {SIGILL, "einforge: the kernel crashed with SIGILL, an illegal instruction\n"},
    {SIGTRAP, "einforge: the kernel crashed with SIGTRAP\n"},
    {SIGABRT, "einforge: the kernel crashed with SIGABRT\n"},
});

void say(int file, std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(file, text.data(), text.size());
}

void stop(int number) {
  static std::atomic_flag is_reported;
  while (is_reported.test_and_set()) pause();  // Several threads may crash at once.
  say(STDOUT_FILENO, kNoResult);
  for (const auto& [known, reason] : kReasons) {
    if (known == number) say(STDERR_FILENO, reason);
  }
  _exit(1);
}

void set_alarm(int64_t microseconds) {
  itimerval timer{};
  timer.it_value.tv_sec = microseconds / 1'000'000;
  timer.it_value.tv_usec = microseconds % 1'000'000;
  setitimer(ITIMER_REAL, &timer, nullptr);
}

}  // namespace

RunGuard::RunGuard(std::optional<double> seconds) : stack_(size_t{1} << 17) {
  std::fflush(stdout);
  stack_t stack{};
  stack.ss_sp = stack_.data();
  stack.ss_size = stack_.size();
  sigaltstack(&stack, &old_stack_);
  struct sigaction action{};
  action.sa_handler = stop;
  action.sa_flags = SA_ONSTACK;
  sigfillset(&action.sa_mask);
  for (const auto& reason : kReasons) {
    struct sigaction old{};
    sigaction(reason.first, &action, &old);
    replaced_.emplace_back(reason.first, old);
  }
  if (seconds) set_alarm(static_cast<int64_t>(std::clamp(*seconds * 1e6, 1.0, 1e14)));
}

RunGuard::~RunGuard() {
  set_alarm(0);
  for (const auto& [number, old] : replaced_) sigaction(number, &old, nullptr);
  sigaltstack(&old_stack_, nullptr);
}

}  // namespace einforge::cli
