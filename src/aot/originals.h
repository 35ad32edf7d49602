#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/constants.h"

namespace einforge::aot {

/// A kernel's constants as they were given, dense. Prepared ones suit only one plan and one
/// instruction set, and a folded one cannot be undone, so these are what is saved.
///
/// They cost little memory: one that calls read as it is stays shared with the kernel, and any
/// other large one is mapped from a file that has no name.
class Originals {
 public:
  Originals() = default;
  /// `prepared`, if not null, was made from `values`.
  Originals(std::span<const DLTensor> values,
            const std::shared_ptr<const runtime::Constants>& prepared);

  /// Valid while this lives.
  [[nodiscard]] std::span<const DLTensor> tensors() const { return tensors_; }

 private:
  std::vector<DLTensor> tensors_;
  std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace einforge::aot
