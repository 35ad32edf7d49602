#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <string>
#include <utility>

namespace einforge {

/// A few values by key, which forgets the one that was used longest ago. Finding is linear.
template <class Value>
class Recent {
 public:
  explicit Recent(size_t capacity) : capacity_(capacity) {}

  /// Null if there is none. It stays valid until it is forgotten.
  Value* find(const std::string& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return &found->second;
  }

  Value& add(std::string key, Value value) {
    if (entries_.size() >= capacity_) entries_.pop_back();
    return entries_.emplace_front(std::move(key), std::move(value)).second;
  }

 private:
  using Entry = std::pair<std::string, Value>;

  size_t capacity_;
  std::list<Entry> entries_;
};

}  // namespace einforge
