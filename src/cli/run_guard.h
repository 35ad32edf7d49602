#pragma once

#include <csignal>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace einforge::cli {

/// Antares's report when no result comes back.
inline constexpr std::string_view kNoResult =
    "[Antares] Incorrect compute kernel from evaluator.\n";

/// While it lives, a crash, or the passing of `seconds`, is reported and ends the process with
/// status 1. A kernel that was edited by hand may do either, and neither can be unwound.
class RunGuard {
 public:
  explicit RunGuard(std::optional<double> seconds);
  RunGuard(const RunGuard&) = delete;
  RunGuard& operator=(const RunGuard&) = delete;
  ~RunGuard();

 private:
  std::vector<std::pair<int, struct sigaction>> replaced_;
  std::vector<char> stack_;  ///< For the handler, since the kernel may have used up the thread's.
  stack_t old_stack_{};
};

}  // namespace einforge::cli
