#pragma once

// Which pages each sequence of a KV cache has. A refusal changes nothing.

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

namespace einforge::ops {

class PageTable {
 public:
  struct Sequence {
    std::vector<int32_t> pages;
    int64_t length = 0;
  };
  /// The first `slots` of a shared page go to one of the writer's own.
  struct Copy {
    int32_t from, to;
    int64_t slots;
  };

  PageTable(int64_t pages, int64_t page_size, int64_t most_in_sequence);

  [[nodiscard]] int64_t free_pages() const { return std::ssize(free_); }
  [[nodiscard]] const Sequence& find(int64_t sequence) const;

  int64_t add();
  int64_t fork(int64_t sequence, int64_t length);
  /// The caller makes the copies.
  std::vector<Copy> grow(std::span<const int64_t> sequences, int64_t tokens);
  void truncate(int64_t sequence, int64_t length);
  void release(int64_t sequence);

 private:
  void check_length(int64_t sequence, int64_t length) const;
  [[nodiscard]] int64_t pages_needed(std::span<const int64_t> sequences, int64_t tokens) const;
  int32_t take();

  int64_t page_size_, most_in_sequence_;
  std::vector<int32_t> users_;  ///< Of each page.
  std::vector<int32_t> free_;
  std::unordered_map<int64_t, Sequence> sequences_;
  int64_t next_ = 0;
};

}  // namespace einforge::ops
