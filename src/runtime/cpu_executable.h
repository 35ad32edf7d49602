#pragma once

// Lowered programs on the CPU: the choice between dense and strided code.

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "ir/program.h"
#include "runtime/constants.h"
#include "runtime/kernel.h"
#include "runtime/native_program.h"

namespace einforge::runtime {

class CpuExecutable final : public Executable {
 public:
  struct Parts {
    NativeProgram dense;
    std::shared_ptr<const Constants> constants;
    /// Called when strided arguments first come. Its `prepare` is not run.
    std::function<NativeProgram()> build_strided;
    ir::Exprs sizes;
    /// For each argument, how many of the caller's dimensions make up each of the program's. Empty
    /// for one that is never passed with strides.
    std::vector<std::vector<int>> folded;
    Threads threads;
  };

  explicit CpuExecutable(Parts parts);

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

  const Variant& strided() const;

  std::function<NativeProgram()> build_strided_;
  ir::Exprs sizes_;
  std::vector<std::vector<int>> folded_;
  Threads threads_;
  std::shared_ptr<const Constants> constants_;
  Variant dense_;
  mutable std::mutex building_;
  mutable std::unique_ptr<const Variant> strided_;
};

}  // namespace einforge::runtime
