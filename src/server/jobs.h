#pragma once

// The queue. A job on the CPU runs alone, since any other would disturb its timings; those on
// devices run side by side, one on each.

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "server/job_store.h"
#include "server/options.h"
#include "server/quiet.h"

namespace einforge::server {

/// Many threads may call it. It starts threads of its own, so it has to live for good.
class Jobs {
 public:
  /// Takes up the jobs that an earlier server left open.
  Jobs(const Options& options, Quiet& quiet);

  /// Gives the job and true once it is on the disk, or an open job that is the same and false.
  std::pair<Job, bool> submit(Job job);

  /// Refuses an id that no job has.
  Job get(int64_t id);
  /// As get(), but waits while the job is open and at `revision`.
  Job watch(int64_t id, int64_t revision, double seconds);
  /// What it has found is kept. One that is over stays as it is.
  Job cancel(int64_t id);

  std::optional<Job> latest_for(const Json& subject);
  /// In the order in which they were accepted.
  std::vector<Job> open();
  /// As summary_of() has them, with the latest first.
  Json list(std::optional<State> state, int64_t before, int64_t most);
  int64_t count(State state);

 private:
  Job get_locked(int64_t id) const;
  [[noreturn]] void dispatch();
  Job* next_to_run();
  void run(const Job& job);
  bool note(int64_t id, const tune::Report* report, net::Clock::time_point& next_save);
  void close(int64_t id, const std::string& error);
  void save(Job job);
  void publish_records(const Job& job) const;

  const Options& options_;
  Quiet& quiet_;
  std::mutex mutex_;
  std::condition_variable changed_;
  JobStore store_;
  std::map<int64_t, Job> open_;  ///< Their progress here may be ahead of the store's.
  std::set<std::string> busy_;   ///< Devices.
};

}  // namespace einforge::server
