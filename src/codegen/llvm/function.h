#pragma once

#include "ir/program.h"
#include "support/machine.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace einforge::codegen {

class DebugInfo;

/// Adds a legalised function to `module`, with the signature of ir::NativeFunction.
llvm::Function& emit_function(const ir::Function& function, llvm::Module& module,
                              const Machine& machine, DebugInfo* debug = nullptr);

}  // namespace einforge::codegen
