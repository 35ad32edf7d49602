#include "ops/page_table.h"

#include <numeric>
#include <unordered_set>
#include <utility>

#include "support/error.h"
#include "support/integer.h"

namespace einforge::ops {

PageTable::PageTable(int64_t pages, int64_t page_size, int64_t most_in_sequence)
    : page_size_(page_size), most_in_sequence_(most_in_sequence), users_(pages), free_(pages) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

const PageTable::Sequence& PageTable::find(int64_t sequence) const {
  const auto found = sequences_.find(sequence);
  if (found == sequences_.end()) fail("KV cache: there is no sequence {}", sequence);
  return found->second;
}

void PageTable::check_length(int64_t sequence, int64_t length) const {
  if (length >= 0 && length <= find(sequence).length) return;
  fail("KV cache: sequence {} has {} tokens, so the length cannot be {}", sequence,
       find(sequence).length, length);
}

int64_t PageTable::add() {
  sequences_[next_];
  return next_++;
}

int64_t PageTable::fork(int64_t sequence, int64_t length) {
  check_length(sequence, length);
  Sequence copy{find(sequence).pages, length};
  copy.pages.resize(ceil_div(length, page_size_));
  for (const int32_t page : copy.pages) ++users_[page];
  sequences_[next_] = std::move(copy);
  return next_++;
}

int64_t PageTable::pages_needed(std::span<const int64_t> sequences, int64_t tokens) const {
  if (tokens < 0) fail("KV cache: expected 0 or more tokens, got {}", tokens);
  std::unordered_set<int64_t> seen;
  std::unordered_map<int32_t, int32_t> leavers;
  int64_t needed = 0;
  for (const int64_t number : sequences) {
    const auto& [pages, length] = find(number);
    if (!seen.insert(number).second) fail("KV cache: sequence {} is listed twice", number);
    if (tokens > (most_in_sequence_ * page_size_) - length) {
      fail("the KV cache is full: sequence {} has {} tokens and needs {} more, but can hold {}",
           number, length, tokens, most_in_sequence_ * page_size_);
    }
    needed += ceil_div(length + tokens, page_size_) - std::ssize(pages);
    // The last user of a page keeps it.
    if (tokens > 0 && length % page_size_ != 0 && ++leavers[pages.back()] < users_[pages.back()])
      ++needed;
  }
  return needed;
}

int32_t PageTable::take() {
  const int32_t page = free_.back();
  free_.pop_back();
  users_[page] = 1;
  return page;
}

std::vector<PageTable::Copy> PageTable::grow(std::span<const int64_t> sequences, int64_t tokens) {
  if (const int64_t needed = pages_needed(sequences, tokens); needed > free_pages()) {
    fail("the KV cache is full: this needs {} more pages, and {} of {} are free", needed,
         free_pages(), users_.size());
  }
  std::vector<Copy> copies;
  for (const int64_t number : sequences) {
    auto& [pages, length] = sequences_.at(number);
    if (tokens > 0 && length % page_size_ != 0 && users_[pages.back()] > 1) {
      --users_[pages.back()];
      pages.back() = copies.emplace_back(Copy{pages.back(), take(), length % page_size_}).to;
    }
    length += tokens;
    while (std::ssize(pages) * page_size_ < length) pages.push_back(take());
  }
  return copies;
}

void PageTable::truncate(int64_t sequence, int64_t length) {
  check_length(sequence, length);
  Sequence& own = sequences_.at(sequence);
  own.length = length;
  for (; std::ssize(own.pages) > ceil_div(length, page_size_); own.pages.pop_back()) {
    if (--users_[own.pages.back()] == 0) free_.push_back(own.pages.back());
  }
}

void PageTable::release(int64_t sequence) {
  truncate(sequence, 0);
  sequences_.erase(sequence);
}

}  // namespace einforge::ops
