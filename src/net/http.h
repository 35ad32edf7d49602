#pragma once

// HTTP/1.1, for a server and a client. Boost's headers appear only in http.cpp.

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "net/socket.h"

namespace einforge::net {

/// Names are in lower case. Values are as they came, and those of a repeated name are joined.
using Headers = std::map<std::string, std::string, std::less<>>;

struct Request {
  std::string method, target;
  Headers headers;
  std::string body;

  [[nodiscard]] std::optional<std::string> header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional(found->second);
  }
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
};

struct Limits {
  size_t header_bytes = 60'000;  ///< Beast cannot hold a value of 64 kB.
  size_t body_bytes = size_t{1} << 20;
  int connections = 256;
  double seconds = 10;  ///< For a request to arrive whole, and for its response to be taken.
};

/// Many threads call it at once, and it does not throw.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual Response answer(const Request& request) = 0;
  /// For a request that could not be read.
  virtual Response refuse(int status, std::string_view field, const std::string& message) = 0;
};

/// Gives each connection a thread, so a handler may wait without holding up other clients.
[[noreturn]] void serve(const Socket& listener, const Limits& limits, Handler& handler);

/// One request. It throws an Error with the bare reason if no response comes by the deadline.
Response exchange(const Socket& socket, const Request& request, Clock::time_point deadline);

/// The parameters after a target's '?', decoded. Of a repeated one, the last counts.
std::map<std::string, std::string> query_of(std::string_view target);

}  // namespace einforge::net
