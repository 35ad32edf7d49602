#include <fmt/ranges.h>

#include "driver/version.h"
#include "server/assets.h"
#include "server/fields.h"
#include "server/refusal.h"
#include "server/service.h"
#include "support/numbers.h"
#include "tune/records_json.h"

namespace einforge::server {
namespace {

using net::Response;

/// JSON's numbers hold no larger one exactly.
constexpr int64_t kLargest = int64_t{1} << 53;

struct Call {
  Service& service;
  const net::Request& request;
  int64_t id;  ///< Of the job in the path.
};

/// As `einforge records import` takes them.
Response records_response(const std::vector<tune::Record>& records) {
  return json_text_response(tune::records_to_json(records));
}

tune::Records open_records(const Call& call) {
  return {call.service.options.records_file, tune::Records::Mode::Read};
}

Response health(const Call& /*call*/) {
  return json_response({{"status", "ok"}, {"version", driver::version()}});
}

Response openapi(const Call& /*call*/) {
  return json_text_response(std::string(asset("openapi.json")));
}

Response metrics(const Call& call) {
  return text_response(call.service.metrics(), "text/plain; version=0.0.4");
}

Response backends(const Call& call) {
  const Options& options = call.service.options;
  return json_response({{"default", options.backend}, {"backends", options.backends}});
}

Response compile(const Call& call) {
  const Fields fields = Fields::of_body(call.request, subject_fields());
  return json_text_response(
      call.service.inspector.inspect(subject_of(fields, call.service.options))->json);
}

Response submit(const Call& call) {
  constexpr double kDefaultSeconds = 15;
  const Options& options = call.service.options;
  const Fields fields =
      Fields::of_body(call.request, subject_fields({"seconds", "trials", "machine"}));
  Job job{.seconds = fields.amount("seconds"),
          .trials = fields.whole("trials", 1, 1'000'000'000),
          .machine = fields.text("machine").value_or("")};
  job.subject = subject_of(fields, options);
  if (!job.seconds && !job.trials) job.seconds = std::min(kDefaultSeconds, options.job_seconds);
  const auto [accepted, is_new] = call.service.submit(std::move(job));
  Response response = json_response(description_of(accepted), is_new ? 201 : 200);
  response.headers["location"] = fmt::format("/v1/jobs/{}", accepted.id);
  return response;
}

Response list_jobs(const Call& call) {
  const Fields query = Fields::of_query(call.request, {"state", "before", "limit"});
  const auto name = query.text("state");
  const auto state = name ? state_named(*name) : std::nullopt;
  if (name && !state) refuse(400, "state", "expected one of {}", fmt::join(kStates, ", "));
  const int64_t before = query.whole("before", 1, kLargest).value_or(kLargest);
  const int64_t most = query.whole("limit", 1, 1000).value_or(100);
  return json_response({{"jobs", call.service.jobs.list(state, before, most)}});
}

Response watch_job(const Call& call) {
  const Fields query = Fields::of_query(call.request, {"revision", "wait"});
  const int64_t revision = query.whole("revision", 0, kLargest).value_or(-1);
  const auto seconds = static_cast<double>(query.whole("wait", 0, 30).value_or(0));
  return json_response(description_of(call.service.jobs.watch(call.id, revision, seconds)));
}

Response cancel_job(const Call& call) {
  return json_response(description_of(call.service.jobs.cancel(call.id)));
}

std::shared_ptr<const Inspection> best_of_job(const Call& call) {
  Job job = call.service.jobs.get(call.id);
  if (!job.report.plan.empty()) job.subject["plan"] = job.report.plan;
  return call.service.inspector.inspect(std::move(job.subject));
}

Response job_source(const Call& call) { return text_response(best_of_job(call)->source); }

Response job_plan(const Call& call) { return json_text_response(best_of_job(call)->plan); }

Response job_records(const Call& call) {
  return records_response(call.service.jobs.get(call.id).report.records);
}

Response list_records(const Call& call) {
  const Fields query = Fields::of_query(call.request, {"offset", "limit"});
  return records_response(open_records(call).all(query.whole("offset", 0, kLargest).value_or(0),
                                                 query.whole("limit", 1, 10'000).value_or(1000)));
}

Response look_up_records(const Call& call) {
  const Fields fields = Fields::of_body(call.request, {"machine", "groups"});
  const std::string machine = fields.required_text("machine");
  const std::vector<std::string> groups = fields.texts("groups");
  const tune::Records records = open_records(call);
  std::vector<tune::Record> found;
  for (const std::string& group : std::set(groups.begin(), groups.end())) {
    if (auto record = records.find(group, machine)) found.push_back(std::move(*record));
  }
  return records_response(found);
}

struct Route {
  std::string_view method, path;
  Response (*answer)(const Call&);
};

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "health", health},
    {"GET", "openapi.json", openapi},
    {"GET", "metrics", metrics},
    {"GET", "backends", backends},
    {"POST", "compile", compile},
    {"GET", "jobs", list_jobs},
    {"POST", "jobs", submit},
    {"GET", "jobs/{id}", watch_job},
    {"DELETE", "jobs/{id}", cancel_job},
    {"GET", "jobs/{id}/source", job_source},
    {"GET", "jobs/{id}/plan", job_plan},
    {"GET", "jobs/{id}/records", job_records},
    {"GET", "records", list_records},
    {"POST", "records/lookup", look_up_records},
});

}  // namespace

Response answer_api(Service& service, const net::Request& request, std::string_view path) {
  constexpr std::string_view kJobs = "jobs/";
  std::string pattern(path);
  std::string_view digits;
  if (path.starts_with(kJobs)) {
    digits = path.substr(kJobs.size(), path.find('/', kJobs.size()) - kJobs.size());
    pattern.replace(kJobs.size(), digits.size(), "{id}");
  }
  std::vector<std::string_view> methods;
  for (const Route& route : kRoutes) {
    if (route.path != pattern) continue;
    methods.push_back(route.method);
    if (route.method != request.method) continue;
    const auto id = exact_number<int64_t>(digits);
    if (path.starts_with(kJobs) && !id) refuse(400, "id", "expected a job's number");
    return route.answer({service, request, id.value_or(0)});
  }
  if (methods.empty()) refuse(404, "path", "there is no such route; see /v1/openapi.json");
  const std::string allowed = fmt::to_string(fmt::join(methods, ", "));
  throw Refusal(405, "method", "expected " + allowed, {{"allowed", allowed}});
}

}  // namespace einforge::server
