#pragma once

// The kernels that einsum and the operators compile on first use.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driver/compile.h"
#include "frontend/einsum.h"

namespace einforge::ops {

using ProgramMaker = std::function<frontend::EinsumProgram(std::vector<frontend::Declaration>)>;

/// The kernel of the program that `make` gives for inputs like `operands`, which are named
/// "operand0" and so on. `key` tells that program from others. It runs where they are. The latest
/// kernels are kept.
std::shared_ptr<const driver::Compiled> kernel_for(std::string_view key,
                                                   std::span<const DLTensor> operands,
                                                   const ProgramMaker& make);

using Kernels = std::vector<std::shared_ptr<const driver::Compiled>>;

/// One kernel for each of the programs that `make` gives, which `key` tells from all others.
std::shared_ptr<const Kernels> kernels_for(
    std::string key, const std::string& backend,
    const std::function<std::vector<frontend::EinsumProgram>()>& make);

}  // namespace einforge::ops
