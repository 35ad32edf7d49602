#pragma once

// Makes every access of a Graph safe.

#include <string>

#include "graph/graph.h"
#include "support/error.h"

namespace einforge::graph {

/// An access that certainly leaves its tensor when the program runs.
class OutOfRange : public Error {
 public:
  OutOfRange(const std::string& message, size_t stage, ir::Expr load, size_t dim)
      : Error(message), stage(stage), load(std::move(load)), dim(dim) {}

  size_t stage;   ///< Its position in Graph::stages.
  ir::Expr load;  ///< As the stage has it. Null for the element that an Update writes.
  size_t dim;
};

/// Settles each subscript in one of four ways, from its loop bounds and the Guards around it:
/// it is proved in range; it is proved to leave the range, which throws OutOfRange; the named sizes
/// decide, which adds a Requirement; or it is wrapped in a Check.
/// A Guard becomes a Select where both sides are safe without its condition.
void insert_checks(Graph& graph);

}  // namespace einforge::graph
