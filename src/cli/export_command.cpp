#include "cli/subcommands.h"

namespace einforge::cli {

void add_export_command(CLI::App&, const TargetFn&) {}  // PLACEHOLDER

}  // namespace einforge::cli
