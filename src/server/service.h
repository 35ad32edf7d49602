#pragma once

// What the routes share.

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "server/inspector.h"
#include "server/jobs.h"
#include "server/options.h"

namespace einforge::server {

struct Service {
  explicit Service(Options given) : options(std::move(given)) {}

  /// Refuses a job whose program is bad, or that this machine cannot tune. job.machine may be
  /// empty.
  std::pair<Job, bool> submit(Job job);

  void count_response(int status);
  /// In Prometheus's text format.
  std::string metrics();

  Options options;
  Quiet quiet;
  Inspector inspector{options, quiet};
  Jobs jobs{options, quiet};

 private:
  std::mutex mutex_;
  std::map<int, int64_t> responses_;  ///< By status.
};

net::Response text_response(std::string text, std::string_view type = "text/plain");
net::Response json_text_response(std::string text, int status = 200);
net::Response json_response(const Json& value, int status = 200);

/// Antares's protocol: `GET /` with the headers COMPUTE_V1 and STEP.
net::Response answer_antares(Service& service, const net::Request& request);

/// `path` follows "/v1/".
net::Response answer_api(Service& service, const net::Request& request, std::string_view path);

}  // namespace einforge::server
