#pragma once

#include <functional>
#include <string>

#include "support/machine.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace einforge::codegen {

using ModuleFiller = std::function<void(llvm::Module&)>;

/// A relocatable object of whatever `fill` adds to an empty module.
std::string compile_filled(const ModuleFiller& fill, const Machine& machine);

}  // namespace einforge::codegen
