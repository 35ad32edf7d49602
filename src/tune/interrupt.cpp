#include "tune/interrupt.h"

#include <atomic>
#include <csignal>
#include <mutex>

namespace einforge::tune {
namespace {

struct State {
  std::mutex mutex;
  int guards = 0;
  struct sigaction before{};
  std::atomic<bool> is_raised = false;
};

State& state() {
  static State instance;
  return instance;
}

}  // namespace

InterruptGuard::InterruptGuard() {
  const std::scoped_lock lock(state().mutex);
  if (state().guards++ > 0) return;
  sigaction(SIGINT, nullptr, &state().before);
  if (state().before.sa_handler == SIG_IGN) return;
  struct sigaction action{};
  action.sa_handler = [](int) { state().is_raised = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

InterruptGuard::~InterruptGuard() {
  const std::scoped_lock lock(state().mutex);
  if (--state().guards > 0) return;
  sigaction(SIGINT, &state().before, nullptr);
  state().is_raised = false;
}

bool is_interrupted() { return state().is_raised; }

}  // namespace einforge::tune
