#include "server/worker.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <tuple>
#include <utility>

#include "server/refusal.h"

namespace einforge::server {
namespace {

[[noreturn]] void refuse_to_start(int error) {
  refuse(503, "server", "cannot start a worker: {}", std::generic_category().message(error));
}

pid_t spawn(const std::vector<std::string>& command, int channel) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO);
  // In a group of its own it can be ended with its children, and the terminal's Ctrl-C misses it.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  pid_t child = 0;
  // This path still leads to the server's own program after an upgrade has replaced the file.
  const int error =
      posix_spawn(&child, "/proc/self/exe", &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) refuse_to_start(error);
  return child;
}

}  // namespace

Worker::Worker(Json request, const Options& options) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) refuse_to_start(errno);
  socket_.emplace(ends[0]);
  request["parent"] = getpid();
  request["tensor_bytes"] = options.tensor_bytes;
#ifndef __SANITIZE_THREAD__  // Its shadow memory is past any cap.
  request["memory_bytes"] = options.memory_bytes;
#endif
  const std::string line = json_text(request) + '\n';
  child_ = spawn(options.worker, net::Socket(ends[1]).descriptor());
  std::ignore = socket_->send(line, net::after(options.plan_seconds));
}

Worker::~Worker() { stop(); }

int Worker::stop() {
  int status = 0;
  if (child_ == 0) return status;
  kill(-child_, SIGKILL);
  while (waitpid(child_, &status, 0) < 0 && errno == EINTR) {
  }
  child_ = 0;
  return status;
}

std::optional<Json> Worker::receive(net::Clock::time_point deadline) {
  constexpr size_t kMostBytes = size_t{16} << 20;
  size_t end = received_.find('\n');
  while (end == std::string::npos) {
    std::array<char, 1 << 16> piece{};
    const std::optional<size_t> count = socket_->receive(piece, deadline);
    if (!count) return std::nullopt;
    if (*count == 0) {
      const int status = stop();
      refuse(500, "program", "the process that worked on it died, with {} {}",
             WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    }
    received_.append(piece.data(), *count);
    if (received_.size() > kMostBytes)
      refuse(413, "program", "its source and plan may have at most {} bytes", kMostBytes);
    end = received_.find('\n', received_.size() - *count);
  }
  Json message = parse_json(std::string_view(received_).substr(0, end));
  received_.erase(0, end + 1);
  if (const auto error = message.find("error"); error != message.end()) {
    throw Refusal(json_field<int>(*error, "status"), json_field<std::string>(*error, "field"),
                  json_field<std::string>(*error, "message"),
                  json_field(*error, "place", Json::object()));
  }
  return message;
}

void Worker::let_go_on() const { std::ignore = socket_->send("\n", net::after(1)); }

}  // namespace einforge::server
