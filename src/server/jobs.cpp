#include "server/jobs.h"

#include <ctime>
#include <limits>
#include <thread>

#include "server/refusal.h"
#include "server/search.h"
#include "support/log.h"

namespace einforge::server {
namespace {

constexpr const char* kCpu = "cpu";
/// Between tries at a disk that is full.
constexpr std::chrono::seconds kRetry(1);

}  // namespace

Jobs::Jobs(const Options& options, Quiet& quiet)
    : options_(options), quiet_(quiet), store_(options.jobs_file) {
  for (const State state : {State::Running, State::Queued}) {
    for (const int64_t id : store_.ids(state, std::numeric_limits<int64_t>::max(), -1))
      open_.emplace(id, store_.find(id).value());
  }
  std::thread([this] { dispatch(); }).detach();
}

std::pair<Job, bool> Jobs::submit(Job job) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, other] : open_) {
    if (other.subject == job.subject && other.seconds == job.seconds && other.trials == job.trials)
      return {other, false};
  }
  if (std::ssize(open_) >= options_.queue)
    refuse(429, "queue", "it is full, with {} jobs", open_.size());
  job.created = std::time(nullptr);
  job.id = store_.add(job);
  open_.emplace(job.id, job);
  changed_.notify_all();
  return {std::move(job), true};
}

Job Jobs::get_locked(int64_t id) const {
  if (const auto found = open_.find(id); found != open_.end()) return found->second;
  std::optional<Job> job = store_.find(id);
  if (!job) refuse(404, "id", "there is no job {}", id);
  return std::move(*job);
}

Job Jobs::get(int64_t id) {
  const std::scoped_lock lock(mutex_);
  return get_locked(id);
}

Job Jobs::watch(int64_t id, int64_t revision, double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, net::after(seconds), [&] {
    const auto found = open_.find(id);
    return found == open_.end() || found->second.revision != revision;
  });
  return get_locked(id);
}

Job Jobs::cancel(int64_t id) {
  const std::scoped_lock lock(mutex_);
  Job job = get_locked(id);
  if (!job.is_open()) return job;
  job.state = State::Cancelled;
  save(std::move(job));
  return get_locked(id);
}

std::optional<Job> Jobs::latest_for(const Json& subject) {
  const std::scoped_lock lock(mutex_);
  for (auto each = open_.rbegin(); each != open_.rend(); ++each) {
    if (each->second.subject == subject) return each->second;
  }
  return store_.latest_for(subject);
}

std::vector<Job> Jobs::open() {
  const std::scoped_lock lock(mutex_);
  std::vector<Job> jobs;
  for (const auto& [id, job] : open_) jobs.push_back(job);
  return jobs;
}

Json Jobs::list(std::optional<State> state, int64_t before, int64_t most) {
  const std::scoped_lock lock(mutex_);
  Json summaries = Json::array();
  for (const int64_t id : store_.ids(state, before, most))
    summaries.push_back(summary_of(get_locked(id)));
  return summaries;
}

int64_t Jobs::count(State state) {
  const std::scoped_lock lock(mutex_);
  return store_.count(state);
}

/// A change of state counts only once it is on the disk.
void Jobs::save(Job job) {
  ++job.revision;
  if (!job.is_open()) publish_records(job);
  store_.update(job);
  if (job.is_open()) {
    open_.at(job.id) = job;
  } else {
    open_.erase(job.id);
  }
  changed_.notify_all();
}

void Jobs::publish_records(const Job& job) const {
  if (job.report.records.empty()) return;
  tune::Records(options_.records_file, tune::Records::Mode::Write)
      .store(job.report.records, tune::Overwrite::Always);
}

Job* Jobs::next_to_run() {
  if (busy_.contains(kCpu)) return nullptr;
  for (auto& [id, job] : open_) {
    // Later jobs wait with one that needs the CPU, or it might never have it.
    if (job.device == kCpu) return busy_.empty() ? &job : nullptr;
    if (!busy_.contains(job.device)) return &job;
  }
  return nullptr;
}

void Jobs::dispatch() {
  std::unique_lock lock(mutex_);
  for (bool has_warned = false;;) {
    changed_.wait(lock, [&] { return next_to_run() != nullptr; });
    Job job = *next_to_run();
    try {
      job.state = State::Running;
      save(job);
      std::thread([this, job] { run(job); }).detach();
      busy_.insert(job.device);
      has_warned = false;
    } catch (const std::exception& problem) {
      if (!std::exchange(has_warned, true))
        warn(fmt::format("job {} has to wait: {}", job.id, problem.what()));
      changed_.wait_for(lock, kRetry);
    }
  }
}

void Jobs::run(const Job& job) {
  std::string error;
  try {
    net::Clock::time_point next_save;
    search(job, options_, job.device == kCpu ? &quiet_ : nullptr,
           [&](const tune::Report* report) { return note(job.id, report, next_save); });
  } catch (const std::exception& problem) {
    error = problem.what();
  }
  close(job.id, error);
  const std::scoped_lock lock(mutex_);
  busy_.erase(job.device);
  changed_.notify_all();
}

bool Jobs::note(int64_t id, const tune::Report* report, net::Clock::time_point& next_save) {
  const std::scoped_lock lock(mutex_);
  const auto found = open_.find(id);
  if (found == open_.end() || report == nullptr) return found != open_.end();
  Job& job = found->second;
  const bool has_improved = job.report.plan != report->plan;
  job.report = *report;
  ++job.revision;
  changed_.notify_all();
  if (!has_improved && net::Clock::now() < next_save) return true;
  next_save = net::after(1);
  try {
    store_.update(job);
  } catch (const tune::StorageError& problem) {
    inform(fmt::format("job {}'s progress is not saved: {}", id, problem.what()));
  }
  return true;
}

void Jobs::close(int64_t id, const std::string& error) {
  std::unique_lock lock(mutex_);
  for (bool has_warned = false; open_.contains(id);) {
    Job job = open_.at(id);
    job.state = error.empty() ? State::Done : State::Failed;
    job.error = error;
    if (error.empty()) job.report.progress.fraction = 1;
    try {
      save(std::move(job));
    } catch (const std::exception& problem) {
      if (!std::exchange(has_warned, true))
        warn(fmt::format("job {} stays open until it can be saved: {}", id, problem.what()));
      changed_.wait_for(lock, kRetry);
    }
  }
}

}  // namespace einforge::server
