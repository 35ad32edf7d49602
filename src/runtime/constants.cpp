#include "runtime/constants.h"

#include <algorithm>
#include <utility>

#include "runtime/view.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::runtime {
namespace {

std::vector<void*> addresses_of(const std::vector<Memory>& blocks) {
  std::vector<void*> addresses;
  for (const Memory& block : blocks) addresses.push_back(block.data());
  return addresses;
}

}  // namespace

/// A large model's weights would otherwise be in memory three times: given, copied and packed. So
/// a constant that only `prepare` reads is read where it is, and each block lives only as long as
/// it is needed.
Constants::Constants(const NativeProgram& native, std::span<const DLTensor> values, Threads threads,
                     std::span<const std::shared_ptr<const void>> owners) {
  const PassTimer timer("prepare constants");
  const ir::Program& program = native.program;
  const std::vector<ir::Launch>& launches = program.prepare.launches;
  const auto constants_of = [](const ir::Launch& launch) {
    std::vector<size_t> found;
    for (const ir::Slot& slot : launch.buffers) {
      if (slot.space == ir::Space::Constant) found.push_back(slot.index);
    }
    return found;
  };
  const size_t never = launches.size() + 1;
  std::vector<size_t> last_use(program.constant_bytes.size());
  for (size_t turn = 0; turn < launches.size(); ++turn) {
    for (const size_t i : constants_of(launches[turn])) last_use[i] = turn;
  }
  for (const ir::Launch& launch : program.run.launches) {
    for (const size_t i : constants_of(launch)) last_use[i] = never;
  }

  blocks_.resize(last_use.size());
  addresses_.resize(last_use.size());
  const auto provide = [&](size_t i) {
    if (addresses_[i] != nullptr) return;
    const bool is_given = i < values.size();
    const bool is_kept = last_use[i] == never && i < owners.size() && owners[i];
    if (is_given && (last_use[i] < never || is_kept) && is_dense(values[i]) &&
        is_aligned(values[i])) {
      addresses_[i] = address(values[i]);
      if (is_kept) owners_.push_back(owners[i]);
      return;
    }
    blocks_[i] = Memory(program.constant_bytes[i]);
    addresses_[i] = blocks_[i].data();
    if (!is_given) return;
    ensure(dense_bytes(values[i]) <= program.constant_bytes[i], "a constant fits its storage");
    DLTensor copy = values[i];
    copy.data = addresses_[i];
    copy.strides = nullptr;
    copy.byte_offset = 0;
    copy_elements(values[i], copy);
  };
  ensure(program.prepare.shared_bytes.empty(), "all that prepare stores is a constant");
  for (size_t turn = 0; turn < launches.size(); ++turn) {
    ir::Launch launch = launches[turn];
    const Routine& routine = native.routines[std::exchange(launch.function, 0)];
    const std::vector<size_t> used = constants_of(launch);
    std::ranges::for_each(used, provide);
    Executor({{std::move(launch)}, {}}, {routine}, {}, threads).run({}, addresses_, {});
    for (const size_t i : used) {
      if (last_use[i] != turn) continue;
      blocks_[i] = Memory();
      addresses_[i] = nullptr;
    }
  }
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (last_use[i] == never) provide(i);
  }
}

Constants::Constants(std::vector<Memory> blocks)
    : blocks_(std::move(blocks)), addresses_(addresses_of(blocks_)) {}

}  // namespace einforge::runtime
