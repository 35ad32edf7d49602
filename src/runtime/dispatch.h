#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/kernel.h"

namespace einforge::runtime {

/// The code for values of a named size up to `most`.
struct Branch {
  int64_t most = 0;
  std::unique_ptr<const Executable> executable;
};

/// Runs the first branch that fits named size number `size`, or else the last.
std::unique_ptr<const Executable> dispatch_on(size_t size, std::vector<Branch> branches);

}  // namespace einforge::runtime
