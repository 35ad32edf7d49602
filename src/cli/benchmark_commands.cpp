#include "cli/subcommands.h"

namespace einforge::cli {

void add_benchmark_commands(CLI::App&, const TargetFn&) {}  // PLACEHOLDER

}  // namespace einforge::cli
