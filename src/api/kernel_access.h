#pragma once

// What the bindings need beyond the public API. Exported, but not installed and not promised.

#include <string>
#include <string_view>

#include "aot/recipe.h"
#include "driver/compile.h"
#include "einforge/einforge.h"

namespace einforge {

struct EINFORGE_API KernelAccess {
  static Kernel wrap(aot::Artifact artifact);
  static const driver::Compiled& compiled(const Kernel& kernel);
  static const aot::Artifact& artifact(const Kernel& kernel);
};

/// For a message that Python will decode: it may quote a file's name, which can be any bytes.
EINFORGE_API std::string as_utf8(std::string_view message);

}  // namespace einforge
