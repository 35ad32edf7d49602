#include "runtime/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/integer.h"

namespace einforge::runtime {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
/// A larger block goes back to the system, so that one great call does not pin it for ever.
constexpr int64_t kMostScratchKept = int64_t{512} << 20;

Memory& thread_scratch() {
  thread_local Memory scratch;
  return scratch;
}

}  // namespace

void prefer_huge_pages(void* block, int64_t bytes) {
  if (bytes < kHugePage) return;
  const auto begin = reinterpret_cast<intptr_t>(block);
  const int64_t skipped = round_up(begin, kHugePage) - begin;
  const int64_t length = (bytes - skipped) / kHugePage * kHugePage;
  // Only advice: a system without huge pages refuses it, and loses nothing.
  if (length > 0) madvise(static_cast<std::byte*>(block) + skipped, length, MADV_HUGEPAGE);
}

Memory::Memory(int64_t bytes) {
  // The last huge page is worth having if at least half of it is used.
  size_ =
      round_up(std::max<int64_t>(bytes, 1), bytes % kHugePage >= kHugePage / 2 ? kHugePage : kPage);
  void* block = nullptr;
  if (posix_memalign(&block, size_ >= kHugePage ? kHugePage : kPage, size_) != 0) {
    fail("out of memory: the kernel needs a block of {} bytes", bytes);
  }
  data_.reset(static_cast<std::byte*>(block));
  prefer_huge_pages(data_.get(), size_);
}

Scratch::Scratch(int64_t bytes) : home_(thread_scratch()), memory_(std::move(home_)) {
  if (memory_.size() >= bytes) return;
  memory_ = Memory();  // Frees the old block before the new one is asked for.
  memory_ = Memory(bytes);
}

Scratch::~Scratch() {
  if (memory_.size() <= kMostScratchKept) home_ = std::move(memory_);
}

}  // namespace einforge::runtime
