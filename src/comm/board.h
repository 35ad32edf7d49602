#pragma once

// Memory that the ranks of one host share. In each step every rank fills its own slot, waits for
// the others, and may then read all slots. Steps take two sets of slots in turn, so one wait is
// enough: a rank writes a slot again only after all have reached the step in between.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "comm/mpi.h"
#include "comm/note.h"

namespace einforge::comm {

class Board {
 public:
  static constexpr int64_t kSlotBytes = int64_t{256} << 10;

  struct Slot {
    /// Beside the note, so that one transfer of a cache line brings both.
    alignas(128) std::atomic<uint64_t> step;
    Note note;
    alignas(128) std::byte data[kSlotBytes];
  };

  /// A collective. It is null on all ranks unless all can map the same memory.
  static std::unique_ptr<Board> open(const Mpi& mpi);

  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  /// What this rank is to fill for the next step.
  [[nodiscard]] Slot& own() const { return slot_at(mpi_.rank(), steps_ + 1); }
  void step();
  /// As `rank` filled it for the last step.
  [[nodiscard]] Slot& slot(int rank) const { return slot_at(rank, steps_); }

 private:
  Board(Slot* slots, const Mpi& mpi) : slots_(slots), mpi_(mpi) {}

  [[nodiscard]] Slot& slot_at(int rank, uint64_t step) const {
    return slots_[(2 * static_cast<size_t>(rank)) + (step % 2)];
  }

  Slot* slots_;
  const Mpi& mpi_;
  uint64_t steps_ = 0;
};

}  // namespace einforge::comm
