#pragma once

// The calls of print() in one statement, and the conditions under which each is reached.

#include <cstddef>
#include <string>
#include <vector>

#include "frontend/source.h"
#include "frontend/value.h"
#include "graph/graph.h"

namespace einforge::frontend {

class Prints {
 public:
  /// Calls are numbered as they are added, so two counts delimit those of a subexpression.
  [[nodiscard]] size_t count() const { return calls_.size(); }

  /// `argument` is the text that gave `value`, in the statement that assigns `tensor`.
  void add(const Source& source, Span argument, const std::string& tensor, const ir::Expr& value);
  /// The calls from `first` to before `last` are reached only where `condition` is `wanted`.
  void restrict(size_t first, size_t last, const Value& condition, bool wanted);
  /// Forgets the calls from `first` on.
  void drop(size_t first) { calls_.resize(first); }
  /// Turns the calls from `first` on into probes, over `axes` and whichever of `all` they need.
  std::vector<graph::Stage> take(size_t first, const std::vector<graph::Axis>& axes,
                                 const std::vector<graph::Axis>& all);

 private:
  struct Call {
    std::string label;
    ir::Expr condition, value;
  };

  std::vector<Call> calls_;
};

}  // namespace einforge::frontend
