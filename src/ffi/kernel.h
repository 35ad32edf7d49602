#pragma once

#include "einforge/einforge.h"
#include "ffi/values.h"

namespace einforge::ffi {

/// The fields of python/einforge/_native.py's Compiled.
Value describe(const Kernel& kernel);

}  // namespace einforge::ffi
