#include <cstring>
#include <vector>

#include "comm/transport.h"
#include "support/error.h"

namespace einforge::comm {
namespace {

/// Leaves in `to` the combination of this rank's block of each rank's `from`.
Run scatter_blocks(const Transfer& transfer, const void* from, void* to, int64_t block) {
  const int ranks = transfer.world.size();
  const Elements elements = transfer.staging.elements();
  auto* received = static_cast<std::byte*>(transfer.staging.scratch(block * ranks));
  std::vector<void*> parts;
  for (int rank = 0; rank < ranks; ++rank) parts.push_back(received + elements.bytes(block * rank));
  return
      [=, &mpi = transfer.world.mpi(), combine = Combination(elements, transfer.note.op, ranks)] {
        mpi.alltoall(from, received, elements.bytes(block));
        combine(parts, to, block);
      };
}

Run allreduce_by_blocks(const Transfer& transfer) {
  const int ranks = transfer.world.size();
  const int64_t block = (transfer.count + ranks - 1) / ranks;
  const Elements elements = transfer.staging.elements();
  void* padded = transfer.staging.scratch(block * ranks);
  void* own = transfer.staging.scratch(block);
  std::memset(padded, 0, elements.bytes(block * ranks));
  std::memcpy(padded, transfer.from, transfer.bytes());
  return [=, scatter = scatter_blocks(transfer, padded, own, block)] {
    scatter();
    transfer.world.mpi().allgather(own, padded, elements.bytes(block));
    std::memcpy(transfer.to, padded, transfer.bytes());
  };
}

Run movement(const Transfer& t) {
  const DLDataType dtype = t.note.dtype;
  const bool is_native = t.note.op == Op::Sum && Mpi::sums(dtype);
  const int64_t block = t.count / t.world.size();
  if (t.count == 0) return [] {};
  if (t.world.size() == 1) return [t] { std::memmove(t.to, t.from, t.bytes()); };
  switch (t.note.call) {
    case Call::Allreduce:
    case Call::AllreduceRmsNorm:
      if (!is_native) return allreduce_by_blocks(t);
      return [t, dtype] { t.world.mpi().allreduce_sum(t.from, t.to, t.count, dtype); };
    case Call::ReduceScatter:
      if (!is_native) return scatter_blocks(t, t.from, t.to, block);
      return [=] { t.world.mpi().reduce_scatter_sum(t.from, t.to, block, dtype); };
    case Call::Allgather: return [t] { t.world.mpi().allgather(t.from, t.to, t.bytes()); };
    case Call::Broadcast:
      return [t, root = static_cast<int>(t.note.setting)] {
        if (t.world.rank() == root) std::memmove(t.to, t.from, t.bytes());
        t.world.mpi().broadcast(t.to, t.bytes(), root);
      };
    case Call::Refusal:
    case Call::Exit: break;
  }
  internal_error("a transfer is of a collective");
}

}  // namespace

Run over_mpi(const Transfer& transfer) {
  return [transfer, move = movement(transfer)] {
    transfer.world.agree(transfer.note);
    move();
  };
}

}  // namespace einforge::comm
