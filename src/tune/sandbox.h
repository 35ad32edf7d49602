#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>

namespace einforge::tune {

/// Runs a function in a forked copy of this process, so that a crash or a hang costs only one
/// request. The copy serves one request after another, and is made anew when it is lost.
class Sandbox {
 public:
  using Server = std::function<std::string(const std::string& request)>;

  explicit Sandbox(Server server) : server_(std::move(server)) {}
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() { stop(); }

  /// None if the copy died, threw, or took more than `seconds`, or if Ctrl-C came.
  std::optional<std::string> ask(const std::string& request, double seconds);

 private:
  void start();
  void stop();
  [[nodiscard]] bool wait_for_reply(double seconds) const;

  Server server_;
  pid_t child_ = 0;
  int socket_ = -1;
};

}  // namespace einforge::tune
