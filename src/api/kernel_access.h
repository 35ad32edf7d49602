#pragma once

// What the bindings need beyond the public API. Exported, but not installed and not promised.

#include <memory>

#include "driver/compile.h"
#include "einforge/einforge.h"

namespace einforge {

struct EINFORGE_API KernelAccess {
  static Kernel wrap(std::shared_ptr<const driver::Compiled> compiled);
  static const driver::Compiled& compiled(const Kernel& kernel);
};

}  // namespace einforge
