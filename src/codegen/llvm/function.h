#pragma once

#include "ir/program.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace einforge::codegen {

/// Adds a legalised function to `module`, with the signature of ir::NativeFunction.
llvm::Function& emit_function(const ir::Function& function, llvm::Module& module);

}  // namespace einforge::codegen
