#include "server/job_store.h"

#include "support/digest.h"

namespace einforge::server {
namespace {

using tune::Database;

constexpr Database::Format kFormat{.noun = "jobs",
                                   .id = 0x45494E4A,  // "EINJ"
                                   .version = 1,
                                   .schema = R"(
  CREATE TABLE jobs(
    id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL, digest TEXT NOT NULL,
    subject TEXT NOT NULL, details TEXT NOT NULL);
  CREATE INDEX by_state ON jobs(state);
  CREATE INDEX by_digest ON jobs(digest);
)",
                                   .is_exclusive = true};

std::string details_of(const Job& job) {
  Json details{{"device", job.device},   {"machine", job.machine},
               {"created", job.created}, {"revision", job.revision},
               {"error", job.error},     {"report", to_json(job.report)}};
  if (job.seconds) details["seconds"] = *job.seconds;
  if (job.trials) details["trials"] = *job.trials;
  return json_text(details);
}

Job job_at(const Database::Row& row) {
  const auto state = state_named(row.text(1));
  if (!state) fail("it has no state");
  const Json details = parse_json(row.text(3));
  Job job{.id = row.integer(0),
          .state = *state,
          .device = json_field<std::string>(details, "device"),
          .machine = json_field<std::string>(details, "machine"),
          .created = json_field<int64_t>(details, "created"),
          .revision = json_field<int64_t>(details, "revision"),
          .report = tune::report_from_json(json_field<Json>(details, "report")),
          .error = json_field<std::string>(details, "error")};
  job.subject = parse_json(row.text(2));
  if (details.contains("seconds")) job.seconds = json_field<double>(details, "seconds");
  if (details.contains("trials")) job.trials = json_field<int64_t>(details, "trials");
  return job;
}

}  // namespace

JobStore::JobStore(const std::filesystem::path& path)
    : database_(path, Database::Mode::Write, kFormat) {}

int64_t JobStore::add(const Job& job) {
  const std::string subject = json_text(job.subject);
  int64_t id = 0;
  database_.run("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?) RETURNING id",
                {name_of(job.state), digest(subject), subject, details_of(job)},
                [&](const Database::Row& row) { id = row.integer(0); });
  return id;
}

void JobStore::update(const Job& job) {
  database_.run("UPDATE jobs SET state = ?, details = ? WHERE id = ?",
                {name_of(job.state), details_of(job), job.id});
}

std::optional<Job> JobStore::select(const std::string& clauses,
                                    std::initializer_list<Database::Value> values) const {
  std::optional<Job> job;
  database_.run(
      "SELECT id, state, subject, details FROM jobs " + clauses, values,
      [&](const Database::Row& row) {
        try {
          job = job_at(row);
        } catch (const Error& problem) {
          database_.refuse_damaged(fmt::format("job {}: {}", row.integer(0), problem.what()));
        }
      });
  return job;
}

std::optional<Job> JobStore::find(int64_t id) const { return select("WHERE id = ?", {id}); }

std::optional<Job> JobStore::latest_for(const Json& subject) const {
  const std::string text = json_text(subject);
  return select("WHERE digest = ? AND subject = ? ORDER BY id DESC LIMIT 1", {digest(text), text});
}

std::vector<int64_t> JobStore::ids(std::optional<State> state, int64_t before, int64_t most) const {
  std::vector<int64_t> found;
  database_.run(fmt::format("SELECT id FROM jobs WHERE {}id < ? ORDER BY id DESC LIMIT ?",
                            state ? fmt::format("state = '{}' AND ", name_of(*state)) : ""),
                {before, most}, [&](const Database::Row& row) { found.push_back(row.integer(0)); });
  return found;
}

int64_t JobStore::count(State state) const {
  int64_t found = 0;
  database_.run("SELECT count(*) FROM jobs WHERE state = ?", {name_of(state)},
                [&](const Database::Row& row) { found = row.integer(0); });
  return found;
}

}  // namespace einforge::server
