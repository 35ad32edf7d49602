#pragma once

// `einforge rest-server` (docs/service.md).

#include "server/options.h"

namespace einforge::server {

/// Prints its address once it listens, and serves until a signal ends the process. Any way of
/// ending it is safe, since nothing is left to do on the way out.
[[noreturn]] void serve(Options options);

}  // namespace einforge::server
