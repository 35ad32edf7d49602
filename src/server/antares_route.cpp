
#include "codegen/source/text.h"
#include "server/fields.h"
#include "server/refusal.h"
#include "server/service.h"
#include "support/numbers.h"
#include "support/text.h"

namespace einforge::server {
namespace {

std::string queue_text(Service& service) {
  std::string text;
  for (const Job& job : service.jobs.open()) {
    text += fmt::format("Steps: {}; Exprs: {}\n", job.trials.value_or(0),
                        codegen::source::comment_text(job.text()));
  }
  return text;
}

/// Clients poll, and read the job's state from the last lines of its source.
std::string source_for(Service& service, Json subject) {
  if (const std::optional<Job> job = service.jobs.latest_for(subject)) {
    const tune::Report& report = job->report;
    const bool is_done = job->state == State::Done;
    if (!report.plan.empty()) subject["plan"] = report.plan;
    // The time drifts from trial to trial, and the source should not change with it.
    const double seconds = report.curve.empty() ? 0 : report.curve.back().seconds;
    if (job->is_open() || is_done) {
      subject["performance"] = {{"seconds", seconds > 0 ? seconds : -1},
                                {"step", report.step},
                                {"planned_steps", job->trials.value_or(0)},
                                {"completed", is_done}};
    }
  }
  return service.inspector.inspect(std::move(subject))->source;
}

}  // namespace

net::Response answer_antares(Service& service, const net::Request& request) {
  const std::string given = request.header("step").value_or("");
  const std::string_view step = given.empty() ? "0" : trim(given);
  if (step == "@") return text_response(queue_text(service));
  const int trials = exact_number<int>(step).value_or(-1);
  if (trials < 0) {
    refuse(400, "STEP", "expected a whole number or '@', got '{:.80}'", decode_text(step));
  }
  const auto text = request.header("compute_v1");
  if (!text) refuse(400, "COMPUTE_V1", "it is missing");
  Job job{.trials = trials};
  job.subject = subject_of_compute_v1(*text, service.options);
  if (trials == 0) return text_response(source_for(service, std::move(job.subject)));
  service.submit(std::move(job));
  return text_response("[Async Task Has Been Put in Background ..]");
}

}  // namespace einforge::server
