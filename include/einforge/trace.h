#pragma once

// Compiles calls of operators and kernels into one program (docs/operators.md).

#include <functional>
#include <vector>

#include "einforge/einforge.h"

namespace einforge {

using TracedFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// Calls `function` once, on tensors that hold no data and have each named size's sample. A call
/// that is given any of them is recorded and not run, and its other tensors become constants.
EINFORGE_API Kernel compile(const TracedFunction& function, const std::vector<Input>& inputs,
                            const Options& options = {});

}  // namespace einforge
