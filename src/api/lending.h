#pragma once

// For the bindings. Exported, but not installed and not promised.

#include "einforge/tensor.h"

namespace einforge {

/// Says that another library will use a tensor of a device on `stream`, so that its memory is not
/// reused before that work is done.
EINFORGE_API void lend_to_stream(const DLTensor& tensor, void* stream);

}  // namespace einforge
