#pragma once

#include <memory>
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
  /// Runs `prepare`. A value that has an owner is kept in place of a copy, if calls read it. The
  /// others are not used once it returns.
  Constants(const NativeProgram& native, std::span<const DLTensor> values, Threads threads,
            std::span<const std::shared_ptr<const void>> owners = {});
  /// Takes constants that are prepared already.
  explicit Constants(std::vector<Memory> blocks);

  [[nodiscard]] std::span<void* const> addresses() const { return addresses_; }

 private:
  std::vector<Memory> blocks_;
  std::vector<void*> addresses_;
  std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace einforge::runtime
