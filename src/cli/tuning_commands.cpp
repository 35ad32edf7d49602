#include "cli/subcommands.h"

namespace einforge::cli {

void add_tuning_commands(CLI::App&, const TargetFn&) {}  // PLACEHOLDER

}  // namespace einforge::cli
