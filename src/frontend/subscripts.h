#pragma once

#include <string_view>
#include <vector>

#include "frontend/einsum.h"

namespace einforge::frontend {

/// The program that computes `numpy.einsum(subscripts, operands...)`. Its inputs are the operands,
/// in order and renamed; their shapes must be fixed. Where NumPy's result is bool, it is int8.
EinsumProgram from_subscripts(std::string_view subscripts, std::vector<Declaration> operands);

}  // namespace einforge::frontend
