#pragma once

#include <span>
#include <vector>

#include "einforge/tensor.h"
#include "runtime/memory.h"
#include "runtime/native_program.h"
#include "runtime/threads.h"

namespace einforge::runtime {

/// A kernel's constants after `prepare`. They follow ir::Program::constant_bytes, and one that no
/// call reads is empty. Programs whose prepared stages are the same can share them.
class Constants {
 public:
  /// Runs `prepare`. The values are not used once it returns.
  Constants(const NativeProgram& native, std::span<const DLTensor> values, Threads threads);
  /// Takes constants that are prepared already.
  explicit Constants(std::vector<Memory> blocks);

  [[nodiscard]] const std::vector<Memory>& blocks() const { return blocks_; }
  [[nodiscard]] std::span<void* const> addresses() const { return addresses_; }

 private:
  std::vector<Memory> blocks_;
  std::vector<void*> addresses_;
};

}  // namespace einforge::runtime
