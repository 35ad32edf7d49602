#include "cli/subcommands.h"

namespace einforge::cli {

void exec_python(const std::vector<std::string>&) { throw Error("PLACEHOLDER"); }

}  // namespace einforge::cli
