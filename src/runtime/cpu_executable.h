#pragma once

// Lowered programs on the CPU: their constants, and the choice between dense and strided code.

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "ir/program.h"
#include "runtime/executor.h"
#include "runtime/kernel.h"
#include "runtime/memory.h"

namespace einforge::runtime {

/// An ir::Program whose functions are compiled and loaded.
struct NativeProgram {
  ir::Program program;
  std::vector<ir::NativeFunction> functions;  ///< Follows program.functions.
  std::shared_ptr<const void> code;           ///< Keeps them in memory.
};

class CpuExecutable final : public Executable {
 public:
  struct Parts {
    NativeProgram dense;
    /// Called when strided arguments first come. Its `prepare` is not run.
    std::function<NativeProgram()> build_strided;
    ir::Exprs sizes;
    /// For each argument, how many of the caller's dimensions make up each of the program's. Empty
    /// for one that is never passed with strides.
    std::vector<std::vector<int>> folded;
    Threads threads;
  };

  /// Runs `prepare`. The constants are not used once it returns.
  CpuExecutable(Parts parts, std::span<const DLTensor> constants);

  [[nodiscard]] bool takes_strides(size_t argument, const DLTensor& tensor) const override;
  void run(std::span<const DLTensor> arguments, std::span<const int64_t> sizes) const override;

  /// For dense arguments.
  [[nodiscard]] int64_t scratch_bytes(std::span<const int64_t> sizes) const;

 private:
  /// The code for one layout of the arguments.
  struct Variant {
    Variant(const NativeProgram& native, const ir::Exprs& sizes, Threads threads);

    std::shared_ptr<const void> code;
    std::vector<ir::Exprs> strides;
    Executor executor;
  };

  void prepare(const NativeProgram& native, std::span<const DLTensor> constants);
  const Variant& strided() const;

  std::function<NativeProgram()> build_strided_;
  ir::Exprs sizes_;
  std::vector<std::vector<int>> folded_;
  Threads threads_;
  std::vector<Memory> constant_memory_;
  std::vector<void*> constants_;
  Variant dense_;
  mutable std::mutex building_;
  mutable std::unique_ptr<const Variant> strided_;
};

}  // namespace einforge::runtime
