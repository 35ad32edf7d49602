#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace einforge::graph {

/// Without its parameters. An ir::Op::Call of this name is a use of the macro.
std::string_view name_of(const Define& define);

/// The name of a macro of `graph` that `stage` calls, if there is one.
std::optional<std::string> define_called_by(const Stage& stage, const Graph& graph);

}  // namespace einforge::graph
