#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "comm/transport.h"
#include "devices/cuda/nccl.h"
#include "runtime/device_context.h"
#include "runtime/dtype.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::comm {
namespace {

namespace nccl = devices::nccl;

/// Of this rank's one device. The World's turn guards it.
std::optional<nccl::Communicator>& communicator() {
  static auto& made = *new std::optional<nccl::Communicator>;
  return made;
}

/// The others wait for this rank's part, even if it never reads the result.
void finish_at_exit() {
  static const pid_t owner = getpid();
  std::atexit([] {
    try {
      if (getpid() == owner) communicator()->device().synchronize_all();
    } catch (const Error& problem) {
      warn(problem.what());
    }
  });
}

}  // namespace

Run over_nccl(const Transfer& transfer) {
  if (const auto problem = nccl::obstacle()) throw Error(*problem);
  const runtime::Mover& mover = *transfer.staging.home().mover;
  if (communicator() && &communicator()->device() != &mover.device()) {
    fail("'x': a rank keeps to one device, and this one's is cuda:{}",
         communicator()->device().id().device_id);
  }
  const Call call = transfer.note.call;
  if (call != Call::Allgather && call != Call::Broadcast && !nccl::reduces(transfer.note.dtype))
    fail("'x': NCCL does not reduce {}", runtime::dtype_name(transfer.note.dtype));
  const bool makes_id = !communicator() && transfer.world.rank() == 0;
  return [t = transfer, &mover, call, id = makes_id ? nccl::make_id() : nccl::Id{},
          stream = mover.context().stream()]() mutable {
    t.world.agree(t.note);
    if (!communicator()) {
      if (t.world.size() > 1) t.world.mpi().broadcast(&id, sizeof id, 0);
      communicator().emplace(mover.device(), id, t.world.rank(), t.world.size());
      finish_at_exit();
    }
    if (t.count == 0) return;
    const nccl::Communicator& all = *communicator();
    const auto op = static_cast<int>(t.note.op);
    if (call == Call::Allgather) {
      all.allgather(t.from, t.to, t.bytes(), stream);
    } else if (call == Call::Broadcast) {
      all.broadcast(t.from, t.to, t.bytes(), static_cast<int>(t.note.setting), stream);
    } else if (call == Call::ReduceScatter) {
      all.reduce_scatter(t.from, t.to, t.count / t.world.size(), t.note.dtype, op, stream);
    } else {
      all.allreduce(t.from, t.to, t.count, t.note.dtype, op, stream);
    }
  };
}

}  // namespace einforge::comm
