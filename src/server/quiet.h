#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <set>

namespace einforge::server {

/// Keeps other work off the CPU while a job is timed there. Such work waits for the end of a trial,
/// and the job then waits for it. The two take turns, so neither starves.
class Quiet {
 public:
  /// Other work may run while one lives. It waits only so long for a slow trial.
  class Interruption {
   public:
    explicit Interruption(Quiet& quiet);
    Interruption(const Interruption&) = delete;
    Interruption& operator=(const Interruption&) = delete;
    ~Interruption();

   private:
    Quiet& quiet_;
    uint64_t ticket_ = 0;
  };

  /// Lets the work that is waiting run, and returns when it is over and timing may go on.
  void begin_timing();
  void end_timing();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<uint64_t> tickets_;  ///< Of the work that runs or waits.
  uint64_t last_ticket_ = 0, last_admitted_ = 0;
  bool is_timing_ = false;
};

}  // namespace einforge::server
