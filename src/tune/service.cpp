#include "tune/service.h"

#include <cstdio>
#include <map>
#include <mutex>
#include <thread>

#include "codegen/source/text.h"
#include "net/http.h"
#include "support/ascii.h"
#include "support/log.h"
#include "support/settings.h"
#include "support/text.h"
#include "tune/interrupt.h"
#include "tune/records_json.h"

namespace einforge::tune {
namespace {

constexpr int kDefaultPort = 8880;
constexpr double kShortWait = 2;
/// The service plans a program before it accepts a job.
constexpr double kLongWait = 60;
constexpr double kRest = 300;

/// It answered, and said no.
class Refused : public Error {
 public:
  Refused(int status, const std::string& message) : Error(message), status(status) {}

  int status;
};

/// Services that have failed, and when to try each again.
struct Outages {
  std::mutex mutex;
  std::map<std::string, net::Clock::time_point> until;
};

Outages& outages() {
  static auto& all = *new Outages;
  return all;
}

class Service {
 public:
  static std::optional<Service> named() {
    const auto setting = settings::server();
    if (!setting) return std::nullopt;
    std::string address = lower_case(trim(*setting));
    if (address.starts_with("http://")) address.erase(0, address.find('/') + 2);
    if (address.ends_with('/')) address.pop_back();
    const auto endpoint = net::parse_endpoint(address);
    if (!endpoint) {
      fail("EINFORGE_SERVER must be like http://host:{}, but it is '{}'{}", kDefaultPort, *setting,
           address.starts_with("https:") ? "; for TLS, go through a tunnel" : "");
    }
    Service service;
    service.host_ = endpoint->host;
    service.port_ = endpoint->port.value_or(kDefaultPort);
    service.token_ = settings::token();
    const std::scoped_lock lock(outages().mutex);
    const auto outage = outages().until.find(service.name());
    if (outage != outages().until.end() && net::Clock::now() < outage->second) return std::nullopt;
    return service;
  }

  [[nodiscard]] std::string name() const { return net::endpoint_text(host_, port_); }

  /// A GET, unless there is a body.
  [[nodiscard]] Json ask(const std::string& target, const Json& body, double seconds) const {
    net::Request request{body.is_null() ? "GET" : "POST", target, {{"host", name()}}};
    if (token_) request.headers["authorization"] = "Bearer " + *token_;
    if (!body.is_null()) {
      request.headers["content-type"] = "application/json";
      request.body = json_text(body);
    }
    const auto deadline = net::after(seconds);
    const net::Response response = net::exchange(
        net::Socket::connect(host_, port_, net::after(kShortWait)), request, deadline);
    if (response.status / 100 == 2) return parse_json(response.body);
    std::string reason = "no reason";
    try {
      reason =
          json_field<std::string>(json_field<Json>(parse_json(response.body), "error"), "message");
    } catch (const Error&) {
      fail("it answered with status {}, and not as einforge's service does", response.status);
    }
    throw Refused(response.status, fmt::format("{} (status {})", reason, response.status));
  }

  /// `consequence` ends the warning.
  void give_up(const Error& problem, std::string_view consequence) const {
    const auto* refusal = dynamic_cast<const Refused*>(&problem);
    if (refusal == nullptr || refusal->status == 401 || refusal->status == 403) {
      const std::scoped_lock lock(outages().mutex);
      if (!outages().until.insert_or_assign(name(), net::after(kRest)).second) return;
    }
    // Its words could hold a terminal's escapes.
    warn(fmt::format("the server at {} is not used: {:.500}; {}", name(),
                     codegen::source::comment_text(problem.what()), consequence));
  }

 private:
  std::string host_;
  int port_ = 0;
  std::optional<std::string> token_;
};

/// Jobs outlive a restart, so a short silence is waited out.
Json ask_again(const Service& service, const std::string& target) {
  constexpr double kRestart = 5;
  for (const auto deadline = net::after(kRestart);;) {
    try {
      return service.ask(target, nullptr, 1 + kShortWait);
    } catch (const Error& problem) {
      if (dynamic_cast<const Refused*>(&problem) != nullptr || net::Clock::now() > deadline) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
  }
}

Report follow(const Service& service, Json job, bool shows_bar) {
  const std::string target = fmt::format("/v1/jobs/{}", json_field<int64_t>(job, "id"));
  std::string state;
  while (!is_interrupted()) {
    state = json_field<std::string>(job, "state");
    if (state != "queued" && state != "running") break;
    if (shows_bar) {
      const double fraction = report_from_json(job).progress.fraction;
      fmt::print(stderr, "\r{} {} at {}\033[K", progress_bar(fraction), state, service.name());
    }
    job = ask_again(service, fmt::format("{}?revision={}&wait=1", target,
                                         json_field<int64_t>(job, "revision")));
  }
  if (state == "failed")
    throw Refused(200, json_field<std::string>(job, "error", "the job failed"));
  if (state == "cancelled")
    warn("the job was cancelled on the server, and its best so far is kept");
  Report report = report_from_json(job);
  report.records = records_in(json_field<Json>(ask_again(service, target + "/records"), "records"),
                              "its answer");
  return report;
}

}  // namespace

bool has_service() { return Service::named().has_value(); }

std::vector<Record> service_records(const std::string& machine,
                                    const std::vector<std::string>& groups) {
  const auto service = Service::named();
  if (!service) return {};
  try {
    const Json answer =
        service->ask("/v1/records/lookup", {{"machine", machine}, {"groups", groups}}, kShortWait);
    return records_in(json_field<Json>(answer, "records"), "its answer");
  } catch (const Error& problem) {
    service->give_up(problem, "only this machine's records are");
    return {};
  }
}

std::optional<Report> search_on_service(const Json& order, bool shows_bar) {
  const auto service = Service::named();
  if (!service) return std::nullopt;
  try {
    std::ignore = service->ask("/v1/health", nullptr, kShortWait);
    return follow(*service, service->ask("/v1/jobs", order, kLongWait), shows_bar);
  } catch (const Error& problem) {
    service->give_up(problem, "the search runs here");
    return std::nullopt;
  }
}

}  // namespace einforge::tune
