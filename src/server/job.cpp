#include "server/job.h"

#include <algorithm>

#include "support/text.h"

namespace einforge::server {

std::optional<State> state_named(std::string_view name) {
  const auto* found = std::ranges::find(kStates, name);
  if (found == kStates.end()) return std::nullopt;
  return static_cast<State>(found - kStates.begin());
}

const std::string& Job::text() const {
  return subject.at(subject.contains("program") ? "program" : "compute_v1")
      .get_ref<const std::string&>();
}

Json summary_of(const Job& job) {
  constexpr size_t kTitleBytes = 200;
  Json summary{{"id", job.id},
               {"state", name_of(job.state)},
               {"title", decode_text(trim(job.text()).substr(0, kTitleBytes))},
               {"backend", job.subject.at("backend")},
               {"machine", job.machine},
               {"created", job.created},
               {"revision", job.revision},
               {"progress", to_json(job.report.progress)}};
  if (job.seconds) summary["seconds"] = *job.seconds;
  if (job.trials) summary["trials"] = *job.trials;
  if (!job.error.empty()) summary["error"] = job.error;
  return summary;
}

Json description_of(const Job& job) {
  Json description = summary_of(job);
  description["subject"] = job.subject;
  Json& curve = description["curve"] = Json::array();
  for (const tune::Progress& point : job.report.curve) curve.push_back(to_json(point));
  return description;
}

}  // namespace einforge::server
