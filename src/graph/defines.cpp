#include "graph/defines.h"

#include <algorithm>

#include "ir/traverse.h"

namespace einforge::graph {

std::string_view name_of(const Define& define) {
  return std::string_view(define.name).substr(0, define.name.find_first_of("( \t"));
}

std::optional<std::string> define_called_by(const Stage& stage, const Graph& graph) {
  if (graph.defines.empty()) return std::nullopt;
  ir::Exprs roots = stage.exprs();
  roots.insert(roots.end(), stage.reducer.combine.begin(), stage.reducer.combine.end());
  for (const ir::Expr& call : ir::collect(roots, ir::Op::Call)) {
    if (std::ranges::count(graph.defines, call->name, name_of) > 0) return call->name;
  }
  return std::nullopt;
}

}  // namespace einforge::graph
