#include "tune/sandbox.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstring>
#include <string_view>
#include <system_error>

#include "support/error.h"
#include "tune/budget.h"
#include "tune/interrupt.h"

namespace einforge::tune {
namespace {

bool send_message(int socket, const std::string& body) {
  const size_t size = body.size();
  const std::string message = std::string(reinterpret_cast<const char*>(&size), sizeof size) + body;
  for (std::string_view left = message; !left.empty();) {
    const ssize_t sent = send(socket, left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    left.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

bool receive_bytes(int socket, char* into, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = recv(socket, into + done, size - done, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(got, 0);
  }
  return true;
}

std::optional<std::string> receive_message(int socket) {
  size_t size = 0;
  if (!receive_bytes(socket, reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
  std::string body(size, '\0');
  if (!receive_bytes(socket, body.data(), size)) return std::nullopt;
  return body;
}

/// Never returns into the parent's code, nor runs its exit handlers.
[[noreturn]] void serve(int socket, pid_t parent, const Sandbox::Server& server) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A crash is expected now and then, and should leave no backtrace or core.
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM})
    std::signal(number, SIG_DFL);
  std::signal(SIGINT, SIG_IGN);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  try {
    while (getppid() == parent) {
      const std::optional<std::string> request = receive_message(socket);
      if (!request || !send_message(socket, server(*request))) break;
    }
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

std::optional<std::string> Sandbox::ask(const std::string& request, double seconds) {
  if (seconds <= 0 || is_interrupted()) return std::nullopt;
  if (child_ == 0) start();
  std::optional<std::string> reply;
  if (send_message(socket_, request) && wait_for_reply(seconds)) reply = receive_message(socket_);
  if (!reply) stop();
  return reply;
}

void Sandbox::start() {
  const auto refuse = [](int error) {
    fail("cannot start a process to measure in: {}", std::generic_category().message(error));
  };
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) refuse(errno);
  const pid_t parent = getpid();
  const pid_t child = fork();
  const int error = errno;
  if (child == 0) {
    close(ends[0]);
    serve(ends[1], parent, server_);
  }
  close(ends[1]);
  if (child < 0) {
    close(ends[0]);
    refuse(error);
  }
  child_ = child;
  socket_ = ends[0];
}

void Sandbox::stop() {
  if (child_ == 0) return;
  // Someone else may have reaped it, and its number may be another process's by now.
  if (waitpid(child_, nullptr, WNOHANG) == 0) {
    kill(child_, SIGKILL);
    while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  close(socket_);
  child_ = 0;
}

bool Sandbox::wait_for_reply(double seconds) const {
  // Ctrl-C may land on another thread, which would not end the wait.
  constexpr double kSlice = 0.1;
  const Stopwatch watch;
  while (!is_interrupted() && watch.seconds() < seconds) {
    pollfd waiting{socket_, POLLIN, 0};
    const double slice = std::clamp(seconds - watch.seconds(), 0.0, kSlice);
    if (poll(&waiting, 1, static_cast<int>(std::ceil(slice * 1000))) > 0) return true;
  }
  return false;
}

}  // namespace einforge::tune
