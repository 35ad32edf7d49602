#include "net/http.h"

#define BOOST_ASIO_DISABLE_BOOST_DATE_TIME
#define BOOST_BEAST_USE_STD_STRING_VIEW
// clang-format off: Asio 1.74 needs <utility> before it.
#include <utility>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/serializer.hpp>
#include <boost/beast/http/string_body.hpp>
// clang-format on

#include <atomic>
#include <charconv>
#include <system_error>
#include <thread>

#include "support/ascii.h"
#include "support/error.h"

namespace einforge::net {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;

/// Feeds a parser until `is_enough`. Running out of time is beast::error::timeout.
template <class Parser, class Test>
beast::error_code read_until(const Socket& socket, beast::flat_buffer& buffer, Parser& parser,
                             Clock::time_point deadline, const Test& is_enough) {
  constexpr size_t kPiece = 1 << 14;
  while (!is_enough()) {
    beast::error_code error = http::error::need_more;
    if (buffer.size() > 0) buffer.consume(parser.put(buffer.data(), error));
    if (error != http::error::need_more) {
      if (error) return error;
      continue;
    }
    // The parser bounds the headers and the body, but not the line that starts a chunk.
    if (buffer.size() + kPiece > buffer.max_size()) return http::error::header_limit;
    const auto count =
        socket.receive({static_cast<char*>(buffer.prepare(kPiece).data()), kPiece}, deadline);
    if (!count) return beast::error::timeout;
    buffer.commit(*count);
    if (*count > 0) continue;
    if (!parser.got_some()) return http::error::end_of_stream;
    parser.put_eof(error);
    return error;
  }
  return {};
}

template <class Message>
std::string serialized(Message& message, const Headers& headers) {
  for (const auto& [name, value] : headers) message.set(name, value);
  message.prepare_payload();
  std::string bytes;
  http::serializer<Message::is_request::value, http::string_body> writer(message);
  for (beast::error_code error; !error && !writer.is_done();) {
    const size_t before = bytes.size();
    writer.next(error, [&](beast::error_code&, const auto& buffers) {
      bytes += beast::buffers_to_string(buffers);
    });
    writer.consume(bytes.size() - before);
  }
  return bytes;
}

Headers headers_of(const http::fields& fields) {
  Headers headers;
  for (const auto& field : fields) {
    const std::string value(field.value());
    const auto [entry, is_new] =
        headers.emplace(lower_case(std::string(field.name_string())), value);
    if (!is_new) entry->second += ", " + value;
  }
  return headers;
}

std::string bytes_of(Response response, bool keeps_alive, bool has_body = true) {
  const size_t length = response.body.size();
  http::response<http::string_body> message(http::status::ok, 11, std::move(response.body));
  message.result(response.status);
  message.keep_alive(keeps_alive);
  std::string bytes = serialized(message, response.headers);
  if (!has_body) bytes.resize(bytes.size() - length);
  return bytes;
}

Response refusal_of(beast::error_code error, const Limits& limits, Handler& handler) {
  if (error == http::error::header_limit) {
    return handler.refuse(413, "headers",
                          fmt::format("they may have at most {} bytes", limits.header_bytes));
  }
  if (error == http::error::body_limit)
    return handler.refuse(413, "body",
                          fmt::format("it may have at most {} bytes", limits.body_bytes));
  if (error == beast::error::timeout)
    return handler.refuse(408, "request", fmt::format("it took more than {} s", limits.seconds));
  return handler.refuse(400, "request", "it is not HTTP: " + error.message());
}

void converse(const Socket& socket, const Limits& limits, Handler& handler) {
  beast::flat_buffer buffer(2 * limits.header_bytes + (1 << 14));
  while (true) {
    http::request_parser<http::string_body> parser;
    parser.header_limit(limits.header_bytes);
    parser.body_limit(limits.body_bytes);
    const Clock::time_point deadline = after(limits.seconds);
    auto error =
        read_until(socket, buffer, parser, deadline, [&] { return parser.is_header_done(); });
    if (!error && beast::iequals(parser.get()[http::field::expect], "100-continue") &&
        !socket.send("HTTP/1.1 100 Continue\r\n\r\n", deadline)) {
      return;
    }
    if (!error)
      error = read_until(socket, buffer, parser, deadline, [&] { return parser.is_done(); });
    if (error) {
      if (parser.got_some() &&
          socket.send(bytes_of(refusal_of(error, limits, handler), false), after(1))) {
        socket.drain(after(1));
      }
      return;
    }
    auto& message = parser.get();
    const Request request{std::string(message.method_string()), std::string(message.target()),
                          headers_of(message), std::move(message.body())};
    const bool keeps_alive = message.version() == 11 && message.keep_alive();
    const std::string bytes =
        bytes_of(handler.answer(request), keeps_alive, request.method != "HEAD");
    if (!socket.send(bytes, after(limits.seconds)) || !keeps_alive) return;
  }
}

std::string decoded(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char code = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(code) : (text[i] == '+' ? ' ' : text[i]);
    if (is_escape) i += 2;
  }
  return plain;
}

}  // namespace

void serve(const Socket& listener, const Limits& limits, Handler& handler) {
  std::atomic<int> open = 0;
  while (true) {
    Socket socket = listener.accept();
    if (open >= limits.connections) {
      const Response refusal = handler.refuse(
          429, "connection", fmt::format("at most {} may be open", limits.connections));
      if (socket.send(bytes_of(refusal, false), Clock::now())) socket.drain(after(0.002));
      continue;
    }
    ++open;
    try {
      std::thread([&, socket = std::move(socket)] {
        try {
          converse(socket, limits, handler);
        } catch (const std::exception&) {
          socket.drain(Clock::now());  // Out of memory, which need only cost this connection.
        }
        --open;
      }).detach();
    } catch (const std::system_error&) {
      --open;
    }
  }
}

Response exchange(const Socket& socket, const Request& request, Clock::time_point deadline) {
  constexpr size_t kMostBytes = size_t{64} << 20;
  http::request<http::string_body> message(http::verb::get, request.target, 11, request.body);
  message.method_string(request.method);
  message.keep_alive(false);
  // A server that refuses a request early may still have sent its reason.
  std::ignore = socket.send(serialized(message, request.headers), deadline);
  beast::flat_buffer buffer(kMostBytes);
  http::response_parser<http::string_body> parser;
  parser.body_limit(kMostBytes);
  const auto error = read_until(socket, buffer, parser, deadline, [&] { return parser.is_done(); });
  if (error == beast::error::timeout) fail("it did not answer in time");
  if (error) fail("it gave no HTTP response ({})", error.message());
  auto& response = parser.get();
  return {static_cast<int>(response.result_int()), headers_of(response),
          std::move(response.body())};
}

std::map<std::string, std::string> query_of(std::string_view target) {
  std::map<std::string, std::string> parameters;
  for (size_t at = target.find('?'); at != std::string_view::npos; at = target.find('&')) {
    target.remove_prefix(at + 1);
    const std::string_view pair = target.substr(0, target.find('&'));
    const size_t equals = std::min(pair.find('='), pair.size());
    if (pair.empty()) continue;
    parameters[decoded(pair.substr(0, equals))] =
        decoded(pair.substr(std::min(equals + 1, pair.size())));
  }
  return parameters;
}

}  // namespace einforge::net
