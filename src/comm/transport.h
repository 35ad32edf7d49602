#pragma once

// How a collective's bytes move. Each function does all that can fail on one rank alone, and gives
// what then runs on every rank, which starts with their agreement.

#include <cstdint>
#include <functional>

#include "comm/staging.h"
#include "comm/world.h"

namespace einforge::comm {

using Run = std::function<void()>;

struct Transfer {
  World& world;
  const Note& note;
  Staging& staging;
  void* from;
  void* to;
  int64_t count;  ///< The elements of `from`.

  [[nodiscard]] int64_t bytes() const { return staging.elements().bytes(count); }
};

/// Any call but the fused one.
Run over_mpi(const Transfer& transfer);
Run over_nccl(const Transfer& transfer);

/// An allreduce.
Run over_board(const Transfer& transfer);
/// An allreduce whose sums go straight into a norm, of rows that fit a slot.
Run over_board(const Transfer& transfer, int64_t width, const Norm::Rows& rows);

}  // namespace einforge::comm
