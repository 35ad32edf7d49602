#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/arguments.h"

namespace einforge::ops {

/// Runs an operator, or records it if an argument is traced. `owner`, if given, keeps the tensors
/// of the parameters that are frozen.
Results call(const Schema& schema, std::vector<Arg> arguments, std::span<const DLTensor> outputs,
             const std::shared_ptr<const void>& owner = nullptr);

/// With the kernel for these arguments, which is compiled if need be.
Results run_now(Arguments& arguments, std::span<const DLTensor> outputs);

Site site_of(std::string_view backend);

}  // namespace einforge::ops
