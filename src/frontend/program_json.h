#pragma once

// A program and its tensors' types as JSON, which saved kernels and the tuning service both hold.

#include "frontend/einsum.h"
#include "support/json.h"

namespace einforge::frontend {

/// Without its defines, and without `debug`.
Json to_json(const EinsumProgram& program);

/// Other fields of the object are passed over.
EinsumProgram program_from_json(const Json& fields);

}  // namespace einforge::frontend
