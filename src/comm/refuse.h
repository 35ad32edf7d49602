#pragma once

// For the bindings. Exported, but not installed and not promised.

#include <string_view>

#include "einforge/tensor.h"

namespace einforge::comm {

/// Takes the place of a collective on a rank that cannot make it, so that the others do not wait.
[[noreturn]] EINFORGE_API void refuse(std::string_view reason);

}  // namespace einforge::comm
