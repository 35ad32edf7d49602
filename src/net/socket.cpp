#include "net/socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>
#include <memory>
#include <system_error>
#include <thread>

#include "support/ascii.h"
#include "support/error.h"
#include "support/numbers.h"

namespace einforge::net {
namespace {

using Addresses = std::shared_ptr<const addrinfo>;

std::string reason(int error = errno) { return std::generic_category().message(error); }

Addresses look_up(const std::string& host, int port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) return nullptr;
  return {found, freeaddrinfo};
}

Addresses look_up_by(const std::string& host, int port, Clock::time_point deadline) {
  if (Addresses numeric = look_up(host, port, AI_NUMERICHOST)) return numeric;
  // The resolver has no timeout, so it gets a thread that can be left behind.
  std::packaged_task<Addresses()> task([host, port] { return look_up(host, port, 0); });
  std::future<Addresses> result = task.get_future();
  std::thread(std::move(task)).detach();
  return result.wait_until(deadline) == std::future_status::ready ? result.get() : nullptr;
}

void switch_on(int descriptor, int level, int option) {
  const int on = 1;
  setsockopt(descriptor, level, option, &on, sizeof on);
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::connect(const std::string& host, int port, Clock::time_point deadline) {
  const Addresses addresses = look_up_by(host, port, deadline);
  if (!addresses) fail("the host's name was not found");
  int error = 0;
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    Socket made(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    error = ::connect(made.descriptor_, each->ai_addr, each->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      socklen_t size = sizeof error;
      error = ETIMEDOUT;
      if (made.wait_for(POLLOUT, deadline))
        getsockopt(made.descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error == 0) return made;
  }
  throw Error(reason(error));
}

Socket Socket::listen(const std::string& address, int port) {
  const Addresses found =
      look_up(lower_case(address) == "localhost" ? "127.0.0.1" : address, port, AI_NUMERICHOST);
  if (!found) fail("expected a numeric address to listen on, got '{}'", address);
  Socket made(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  switch_on(made.descriptor_, SOL_SOCKET, SO_REUSEADDR);
  if (bind(made.descriptor_, found->ai_addr, found->ai_addrlen) != 0 ||
      ::listen(made.descriptor_, SOMAXCONN) != 0) {
    const std::string why = reason();
    fail("cannot listen on {}: {}", endpoint_text(address, port), why);
  }
  return made;
}

int Socket::port() const {
  sockaddr_in6 address{};  // An IPv4 address has its port in the same place.
  socklen_t size = sizeof address;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Socket Socket::accept() const {
  while (true) {
    if (const int peer = accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC); peer >= 0) {
      switch_on(peer, IPPROTO_TCP, TCP_NODELAY);
      return Socket(peer);
    }
    // Descriptors or memory have run out, for now.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

bool Socket::wait_for(short events, Clock::time_point deadline) const {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd waiting{descriptor_, events, 0};
    if (left <= 0) return false;
    if (poll(&waiting, 1, static_cast<int>(std::min<int64_t>(left, 60'000))) > 0) return true;
  }
}

std::optional<size_t> Socket::receive(std::span<char> into, Clock::time_point deadline) const {
  while (wait_for(POLLIN, deadline)) {
    const ssize_t count = recv(descriptor_, into.data(), into.size(), MSG_DONTWAIT);
    if (count >= 0 || !would_block()) return std::max<ssize_t>(count, 0);
  }
  return std::nullopt;
}

bool Socket::send(std::string_view bytes, Clock::time_point deadline) const {
  while (!bytes.empty()) {
    const ssize_t sent =
        ::send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && !(would_block() && wait_for(POLLOUT, deadline))) return false;
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

void Socket::drain(Clock::time_point deadline) const {
  shutdown(descriptor_, SHUT_WR);
  std::array<char, 1 << 14> ignored{};
  while (receive(ignored, deadline).value_or(0) > 0) {
  }
}

bool is_loopback(std::string_view host) {
  const std::string text = lower_case(host);
  if (in_addr four{}; inet_pton(AF_INET, text.c_str(), &four) == 1)
    return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (in6_addr six{}; inet_pton(AF_INET6, text.c_str(), &six) == 1)
    return IN6_IS_ADDR_LOOPBACK(&six);
  return text == "localhost";
}

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  const bool has_brackets = text.starts_with('[');
  const size_t end = text.find(has_brackets ? ']' : ':');
  if (has_brackets && end == std::string_view::npos) return std::nullopt;
  Endpoint endpoint{std::string(has_brackets ? text.substr(1, end - 1) : text.substr(0, end))};
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view(".-_:%").find(static_cast<char>(c)) < 5;
  };
  if (endpoint.host.empty() || !std::ranges::all_of(endpoint.host, is_plain)) return std::nullopt;
  text.remove_prefix(std::min(end, text.size()) + (has_brackets ? 1 : 0));
  if (text.empty()) return endpoint;
  const auto port = exact_number<uint16_t>(text.substr(1));
  if (text[0] != ':' || !port) return std::nullopt;
  endpoint.port = *port;
  return endpoint;
}

std::string endpoint_text(const std::string& host, int port) {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace einforge::net
