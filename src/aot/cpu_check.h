#pragma once

#include "codegen/glue.h"
#include "support/machine.h"

namespace einforge::aot {

/// Makes code that asks the CPU, and the system, what may be run.
class CpuCheck {
 public:
  explicit CpuCheck(codegen::Glue& glue);

  /// Whether all of the machine's features are there.
  [[nodiscard]] codegen::Word can_run(const Machine& machine) const;

 private:
  codegen::Glue& glue_;
  codegen::Word has_x86_feature_;
};

}  // namespace einforge::aot
