#pragma once

#include "ir/program.h"
#include "support/machine.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace einforge::codegen {

/// Adds a legalised function to `module`, with the signature of ir::NativeFunction.
llvm::Function& emit_function(const ir::Function& function, llvm::Module& module,
                              const Machine& machine);

}  // namespace einforge::codegen
