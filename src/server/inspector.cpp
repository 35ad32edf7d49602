#include "server/inspector.h"

#include <utility>

#include "server/refusal.h"
#include "server/worker.h"

namespace einforge::server {
namespace {

constexpr size_t kCacheBytes = size_t{48} << 20;
constexpr int kMostUnsettled = 64;

}  // namespace

std::shared_ptr<const Inspection> Inspector::inspect(Json request) {
  request["action"] = "inspect";
  std::string key = json_text(request);
  // Without a plan the records decide, and any process may add to them.
  if (std::error_code missing; !request.contains("plan")) {
    key += std::to_string(std::filesystem::last_write_time(options_.records_file, missing)
                              .time_since_epoch()
                              .count());
  }
  std::unique_lock lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    ++hits_;
    entries_.splice(entries_.begin(), entries_, found->second);
    const Result result = found->second->result;
    lock.unlock();
    return result.get();
  }
  if (unsettled_ >= kMostUnsettled)
    refuse(429, "program", "{} others are waiting to be planned", kMostUnsettled);
  ++misses_;
  ++unsettled_;
  std::packaged_task<std::shared_ptr<const Inspection>()> task(
      [&] { return ask_worker(std::move(request)); });
  const Result result = task.get_future().share();
  const auto entry = entries_.insert(entries_.begin(), {std::move(key), result});
  by_key_.emplace(entry->key, entry);
  lock.unlock();
  task();
  try {
    settle(entry, result.get().get());
  } catch (...) {
    settle(entry, nullptr);
    throw;
  }
  return result.get();
}

/// A failure is not kept, since it may be the machine's.
void Inspector::settle(std::list<Entry>::iterator entry, const Inspection* inspection) {
  const auto forget = [&](std::list<Entry>::iterator old) {
    bytes_ -= old->bytes;
    by_key_.erase(old->key);
    return entries_.erase(old);
  };
  const std::scoped_lock lock(mutex_);
  --unsettled_;
  if (inspection == nullptr) {
    forget(entry);
    return;
  }
  entry->bytes = entry->key.size() + inspection->source.size() + inspection->plan.size() +
                 inspection->json.size();
  bytes_ += entry->bytes;
  for (auto old = entries_.end(); bytes_ > kCacheBytes && old != entries_.begin();) {
    if ((--old)->bytes > 0) old = forget(old);
  }
}

std::shared_ptr<const Inspection> Inspector::ask_worker(Json request) {
  const Quiet::Interruption interruption(quiet_);
  if (!workers_.try_acquire_for(std::chrono::duration<double>(options_.plan_seconds)))
    refuse(429, "program", "it waited {} s for others to be planned", options_.plan_seconds);
  const auto release = [](auto* workers) { workers->release(); };
  const std::unique_ptr<decltype(workers_), decltype(release)> turn(&workers_);

  const auto answer =
      Worker(std::move(request), options_).receive(net::after(options_.plan_seconds));
  if (!answer) refuse(413, "program", "planning it takes more than {} s", options_.plan_seconds);
  const auto text = [&](const char* name) { return json_field<std::string>(*answer, name, ""); };
  const Json shown{{"source", text("source")},
                   {"plan", text("plan")},
                   {"explanation", text("explanation")},
                   {"machine", text("machine")},
                   {"warnings", json_field<Json>(*answer, "warnings")}};
  return std::make_shared<const Inspection>(Inspection{text("source"), text("plan"),
                                                       text("machine"), text("device"),
                                                       text("obstacle"), json_text(shown)});
}

}  // namespace einforge::server
