#include "server/server.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <utility>

#include "server/assets.h"
#include "server/guard.h"
#include "server/refusal.h"
#include "server/service.h"
#include "support/log.h"

namespace einforge::server {
namespace {

struct Page {
  std::string_view path, file, type;
};

constexpr auto kPages = std::to_array<Page>({{"/", "index.html", "text/html"},
                                             {"/page.js", "page.js", "text/javascript"},
                                             {"/page.css", "page.css", "text/css"},
                                             {"/icon.svg", "icon.svg", "image/svg+xml"}});

std::string_view path_of(const net::Request& request) {
  return std::string_view(request.target).substr(0, request.target.find('?'));
}

bool is_antares(const net::Request& request) {
  return path_of(request) == "/" && (request.header("compute_v1") || request.header("step"));
}

net::Response response_to(const Refusal& refusal, bool is_for_antares) {
  const int status = refusal.status();
  net::Response response = json_response({{"error", refusal.json()}}, status);
  if (is_for_antares) {
    response = text_response(fmt::format("[ERROR] {}\n", refusal.what()));
    // Its clients expect a bad program's error under the status of success.
    response.status = status == 400 || status == 409 || status == 422 ? 200 : status;
  }
  if (status == 401) response.headers["www-authenticate"] = "Bearer";
  if (status == 405) response.headers["allow"] = refusal.json().at("allowed");
  if (status == 429) response.headers["retry-after"] = "5";
  return response;
}

class Server : public net::Handler {
 public:
  explicit Server(Options options) : service_(std::move(options)) {}

  [[nodiscard]] const Options& options() const { return service_.options; }

  net::Response answer(const net::Request& request) override {
    const auto refused = [&](const Refusal& refusal) {
      if (refusal.status() >= 500) warn(refusal.what());
      return sealed(response_to(refusal, is_antares(request)));
    };
    try {
      return sealed(route(request));
    } catch (const Refusal& refusal) {
      return refused(refusal);
    } catch (const tune::StorageError& problem) {
      return refused({507, "storage", problem.what()});
    } catch (const std::exception& problem) {
      return refused({500, "server", problem.what()});
    }
  }

  net::Response refuse(int status, std::string_view field, const std::string& message) override {
    return sealed(response_to({status, field, message}, false));
  }

 private:
  net::Response route(const net::Request& request) {
    constexpr std::string_view kApi = "/v1/";
    const std::string_view path = path_of(request);
    const auto* page = std::ranges::find(kPages, path, &Page::path);
    const bool is_page = page != kPages.end() && !is_antares(request);
    admit(request, options(), is_page || path == "/v1/health" || path == "/v1/openapi.json");
    if (path.starts_with(kApi)) return answer_api(service_, request, path.substr(kApi.size()));
    if (page == kPages.end()) throw Refusal(404, "path", "there is no such route");
    if (request.method != "GET") throw Refusal(405, "method", "expected GET", {{"allowed", "GET"}});
    return is_page ? text_response(std::string(asset(page->file)), page->type)
                   : answer_antares(service_, request);
  }

  /// With the headers that keep a browser from taking users' text for anything else.
  net::Response sealed(net::Response response) {
    response.headers.insert(
        {{"content-security-policy",
          "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
         {"x-content-type-options", "nosniff"},
         {"cache-control", "no-store"}});
    service_.count_response(response.status);
    return response;
  }

  Service service_;
};

}  // namespace

void serve(Options options) {
  check_exposure(options);
  const net::Socket listener = net::Socket::listen(options.host, options.port);
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { _exit(0); });
  auto& server = *new Server(std::move(options));
  fmt::print("Listening on http://{}/\n",
             net::endpoint_text(server.options().host, listener.port()));
  std::fflush(stdout);
  net::serve(listener, server.options().http, server);
}

}  // namespace einforge::server
