#include "server/service.h"

#include <unistd.h>

#include <fstream>

#include "server/refusal.h"

namespace einforge::server {
namespace {

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

std::pair<Job, bool> Service::submit(Job job) {
  if (job.seconds > options.job_seconds)
    refuse(413, "seconds", "a job may take at most {}", options.job_seconds);
  const auto inspection = inspector.inspect(job.subject);
  if (!inspection->obstacle.empty()) refuse(409, "backend", "{}", inspection->obstacle);
  if (!job.machine.empty() && job.machine != inspection->machine)
    refuse(409, "machine", "this server measures on {}", inspection->machine);
  job.machine = inspection->machine;
  job.device = inspection->device;
  return jobs.submit(std::move(job));
}

void Service::count_response(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

std::string Service::metrics() {
  std::string text;
  std::string_view name;
  const auto begin = [&](std::string_view metric, std::string_view type, std::string_view help) {
    name = metric;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  };
  const auto add = [&](std::string_view label, const auto& which, int64_t value) {
    text += fmt::format("{}{{{}=\"{}\"}} {}\n", name, label, which, value);
  };
  begin("einforge_jobs", "gauge", "Jobs in each state.");
  for (const std::string_view state : kStates) add("state", state, jobs.count(*state_named(state)));
  begin("einforge_plans_total", "counter", "Requests for a plan or for source, by who answered.");
  add("from", "cache", inspector.hits());
  add("from", "worker", inspector.misses());
  begin("process_resident_memory_bytes", "gauge", "The server's memory, without its workers'.");
  text += fmt::format("{} {}\n", name, resident_bytes());
  begin("einforge_responses_total", "counter", "Responses with each status.");
  const std::scoped_lock lock(mutex_);
  for (const auto& [status, count] : responses_) add("status", status, count);
  return text;
}

net::Response text_response(std::string text, std::string_view type) {
  return {200, {{"content-type", fmt::format("{}; charset=utf-8", type)}}, std::move(text)};
}

net::Response json_text_response(std::string text, int status) {
  return {status, {{"content-type", "application/json"}}, std::move(text)};
}

net::Response json_response(const Json& value, int status) {
  return json_text_response(json_text(value), status);
}

}  // namespace einforge::server
