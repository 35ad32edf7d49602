#pragma once

// A child process that does one piece of work on a program. The server itself never reads one, so
// no program can crash it. src/cli/worker.cpp is the other end.

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "server/options.h"
#include "support/json.h"

namespace einforge::server {

/// It ends with this object, or with the thread that made it.
class Worker {
 public:
  /// Adds the limits to `request`.
  Worker(Json request, const Options& options);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Its next message, or none by the deadline. Its error, or its death, is a Refusal.
  std::optional<Json> receive(net::Clock::time_point deadline);
  /// Answers a message after which it waits.
  void let_go_on() const;

 private:
  int stop();

  pid_t child_ = 0;
  std::optional<net::Socket> socket_;
  std::string received_;
};

}  // namespace einforge::server
