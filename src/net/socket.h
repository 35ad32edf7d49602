#pragma once

// Sockets on which every wait has a deadline, and which no child process inherits.

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace einforge::net {

using Clock = std::chrono::steady_clock;

inline Clock::time_point after(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  /// The deadline covers looking up the name, too.
  static Socket connect(const std::string& host, int port, Clock::time_point deadline);
  /// `address` is numeric. Port 0 takes any that is free.
  static Socket listen(const std::string& address, int port);

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] int port() const;
  [[nodiscard]] Socket accept() const;

  /// How many bytes came: 0 if the peer is gone, and none if the deadline passed.
  [[nodiscard]] std::optional<size_t> receive(std::span<char> into,
                                              Clock::time_point deadline) const;
  /// Whether all of it went.
  [[nodiscard]] bool send(std::string_view bytes, Clock::time_point deadline) const;
  /// Closing with unread input would reset the connection, and the peer could lose the reply.
  void drain(Clock::time_point deadline) const;

 private:
  [[nodiscard]] bool wait_for(short events, Clock::time_point deadline) const;

  int descriptor_;
};

/// Whether `host` is "localhost", or a numeric address that only this machine can reach.
bool is_loopback(std::string_view host);

struct Endpoint {
  std::string host;  ///< An IPv6 address has no brackets.
  std::optional<int> port;
};

/// From "host", "host:8880" or "[::1]:8880".
std::optional<Endpoint> parse_endpoint(std::string_view text);
std::string endpoint_text(const std::string& host, int port);

}  // namespace einforge::net
