#include "server/guard.h"

#include "server/refusal.h"
#include "support/ascii.h"
#include "support/text.h"

namespace einforge::server {
namespace {

/// Its time does not tell how much of `given` is right.
bool is_same_secret(std::string_view given, std::string_view secret) {
  volatile size_t differences = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    differences = differences | static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return differences == 0;
}

void check_token(const net::Request& request, const std::string& token) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = request.header("authorization").value_or("");
  if (!lower_case(given).starts_with(kScheme) ||
      !is_same_secret(trim(std::string_view(given).substr(kScheme.size())), token)) {
    refuse(401, "Authorization", "expected 'Bearer', and the server's token");
  }
}

}  // namespace

void check_exposure(const Options& options) {
  if (options.token || net::is_loopback(options.host)) return;
  fail("other machines can reach '{}', so it needs a token: set EINFORGE_TOKEN or --token-file",
       options.host);
}

void admit(const net::Request& request, const Options& options, bool is_public) {
  const std::string host = lower_case(request.header("host").value_or("localhost"));
  // Another site can make its own name lead here, and its pages are then of the same origin.
  if (const auto named = net::parse_endpoint(host);
      !options.token && !(named && net::is_loopback(named->host))) {
    refuse(403, "Host", "without a token, the server answers only to localhost and its addresses");
  }
  if (is_public) return;
  const std::string origin = lower_case(request.header("origin").value_or("http://" + host));
  const std::string site = request.header("sec-fetch-site").value_or("none");
  if ((origin != "http://" + host && origin != "https://" + host) ||
      (site != "none" && site != "same-origin")) {
    refuse(403, "Origin", "pages of other origins may not use the server");
  }
  if (options.token) check_token(request, *options.token);
}

}  // namespace einforge::server
