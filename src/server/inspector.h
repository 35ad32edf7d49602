#pragma once

// Plans and source, from workers, with the latest kept in memory.

#include <atomic>
#include <cstdint>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <semaphore>
#include <string>
#include <unordered_map>

#include "server/options.h"
#include "server/quiet.h"
#include "support/json.h"

namespace einforge::server {

struct Inspection {
  std::string source;
  std::string plan;
  std::string machine;
  std::string device;    ///< On which it is tuned: "cpu", or such as "cuda:0".
  std::string obstacle;  ///< Why it cannot be tuned here, if it cannot.
  std::string json;      ///< What /v1/compile answers.
};

class Inspector {
 public:
  Inspector(const Options& options, Quiet& quiet) : options_(options), quiet_(quiet) {}

  /// `request` is a subject, perhaps with a "plan" and, for Antares's trailer, a "performance".
  /// Equal requests share one worker. A bad program is a Refusal.
  std::shared_ptr<const Inspection> inspect(Json request);

  [[nodiscard]] int64_t hits() const { return hits_; }
  [[nodiscard]] int64_t misses() const { return misses_; }

 private:
  using Result = std::shared_future<std::shared_ptr<const Inspection>>;
  struct Entry {
    std::string key;
    Result result;
    size_t bytes = 0;  ///< 0 until its worker is done.
  };

  std::shared_ptr<const Inspection> ask_worker(Json request);
  void settle(std::list<Entry>::iterator entry, const Inspection* inspection);

  static constexpr int kWorkers = 2;

  const Options& options_;
  Quiet& quiet_;
  std::counting_semaphore<kWorkers> workers_{kWorkers};
  std::mutex mutex_;
  std::list<Entry> entries_;  ///< The latest first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  size_t bytes_ = 0;
  int unsettled_ = 0;
  std::atomic<int64_t> hits_ = 0, misses_ = 0;
};

}  // namespace einforge::server
