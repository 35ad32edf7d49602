#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace einforge::runtime {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kPage = 4096;

/// Asks for huge pages under a large block, which saves page faults and TLB misses.
void prefer_huge_pages(void* block, int64_t bytes);

/// Uninitialised bytes, aligned to a page.
class Memory {
 public:
  Memory() = default;
  /// Throws an Error if there is not that much.
  explicit Memory(int64_t bytes);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] int64_t size() const { return data_ ? size_ : 0; }

 private:
  struct Free {
    void operator()(std::byte* block) const { std::free(block); }
  };

  std::unique_ptr<std::byte, Free> data_;
  int64_t size_ = 0;
};

/// Borrows the calling thread's scratch for one run. All the kernels that a thread calls share one
/// block, which therefore stays mapped and warm in the cache.
class Scratch {
 public:
  explicit Scratch(int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::byte* data() const { return memory_.data(); }

 private:
  Memory& home_;
  Memory memory_;
};

}  // namespace einforge::runtime
