#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace einforge::runtime {

/// Remembers what was derived from the latest sizes, which the next call most likely repeats.
/// Any number of threads may use it, and none ever waits, so a fork cannot leave it stuck.
template <class Value>
class Memo {
 public:
  using Key = std::span<const int64_t>;

  /// Where keys are empty, the only value is derived here and now.
  Memo(size_t key_size, std::function<Value(Key)> derive) : derive_(std::move(derive)) {
    if (key_size == 0) value_ = std::make_shared<const Value>(derive_({}));
  }

  std::shared_ptr<const Value> operator()(Key key) const {
    // That only value is never replaced, so its users need not count themselves.
    if (key.empty()) return {std::shared_ptr<void>(), value_.get()};
    if (const std::unique_lock lock(mutex_, std::try_to_lock);
        lock && std::ranges::equal(key, key_)) {
      return value_;
    }
    auto value = std::make_shared<const Value>(derive_(key));
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      key_.assign(key.begin(), key.end());
      value_ = value;
    }
    return value;
  }

 private:
  std::function<Value(Key)> derive_;
  mutable std::mutex mutex_;
  mutable std::vector<int64_t> key_;
  mutable std::shared_ptr<const Value> value_;
};

}  // namespace einforge::runtime
