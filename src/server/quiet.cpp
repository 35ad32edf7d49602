#include "server/quiet.h"

#include <chrono>

namespace einforge::server {

Quiet::Interruption::Interruption(Quiet& quiet) : quiet_(quiet) {
  constexpr std::chrono::seconds kPatience(10);
  std::unique_lock lock(quiet.mutex_);
  ticket_ = ++quiet.last_ticket_;
  quiet.tickets_.insert(ticket_);
  quiet.changed_.wait_for(lock, kPatience,
                          [&] { return !quiet.is_timing_ || ticket_ <= quiet.last_admitted_; });
}

Quiet::Interruption::~Interruption() {
  const std::scoped_lock lock(quiet_.mutex_);
  quiet_.tickets_.erase(ticket_);
  quiet_.changed_.notify_all();
}

void Quiet::begin_timing() {
  std::unique_lock lock(mutex_);
  is_timing_ = true;
  last_admitted_ = last_ticket_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return tickets_.empty() || *tickets_.begin() > last_admitted_; });
}

void Quiet::end_timing() {
  const std::scoped_lock lock(mutex_);
  is_timing_ = false;
  changed_.notify_all();
}

}  // namespace einforge::server
