#include "runtime/constants.h"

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

std::vector<Memory> prepare(const NativeProgram& native, std::span<const DLTensor> values,
                            Threads threads) {
  const PassTimer timer("prepare constants");
  const ir::Program& program = native.program;
  std::vector<Memory> blocks;
  for (const int64_t bytes : program.constant_bytes) blocks.emplace_back(bytes);
  for (size_t i = 0; i < values.size(); ++i) {
    ensure(dense_bytes(values[i]) <= program.constant_bytes.at(i), "a constant fits its storage");
    DLTensor copy = values[i];
    copy.data = blocks[i].data();
    copy.strides = nullptr;
    copy.byte_offset = 0;
    copy_elements(values[i], copy);
  }
  Executor(program.prepare, native.routines, {}, threads).run({}, addresses_of(blocks), {});

  std::vector<bool> still_read(blocks.size());
  for (const ir::Launch& launch : program.run.launches) {
    for (const ir::Slot& slot : launch.buffers) {
      if (slot.space == ir::Space::Constant) still_read[slot.index] = true;
    }
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (!still_read[i]) blocks[i] = Memory();
  }
  return blocks;
}

}  // namespace

Constants::Constants(const NativeProgram& native, std::span<const DLTensor> values, Threads threads)
    : Constants(prepare(native, values, threads)) {}

Constants::Constants(std::vector<Memory> blocks)
    : blocks_(std::move(blocks)), addresses_(addresses_of(blocks_)) {}

}  // namespace einforge::runtime
