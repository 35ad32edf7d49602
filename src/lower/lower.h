#pragma once

#include "ir/program.h"
#include "support/machine.h"

namespace einforge::lower {

enum class ArgumentLayout : uint8_t {
  Dense,
  Strided,  ///< The last dimension has stride 1, and the others have any, given at run time.
};

enum class Accesses : uint8_t {
  Trusted,
  Checked,  ///< Each load and store has a Check, and each launch a function of its own.
};

/// Runs the pass list on a module that has passed ir::verify. Both layouts of one module use the
/// same prepared constants.
ir::Program lower(const ir::Module& module, const Machine& machine, ArgumentLayout layout,
                  Accesses accesses = Accesses::Trusted);

}  // namespace einforge::lower
