#pragma once

// The names under which debuggers and perf see compiled code.

#include <memory>

#include "codegen/native.h"
#include "ir/program.h"

namespace einforge::driver {

/// Calls each function einforge_TENSOR, after the tensor that its first launch computes.
void name_functions(ir::Program& program);

/// Under settings::wants_perf_map(), lists the functions in the file where perf looks for them.
/// That file cannot take a name back, so the code then stays loaded, and its addresses its own.
void tell_perf(const ir::Program& program, const std::shared_ptr<codegen::LoadedObject>& code);

}  // namespace einforge::driver
