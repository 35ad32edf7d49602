#pragma once

#include <memory>
#include <vector>

#include "ir/program.h"
#include "runtime/executor.h"

namespace einforge::runtime {

/// An ir::Program whose functions are compiled and loaded.
struct NativeProgram {
  ir::Program program;
  std::vector<Routine> routines;     ///< Follows program.functions.
  std::shared_ptr<const void> code;  ///< Keeps them in memory.
};

}  // namespace einforge::runtime
