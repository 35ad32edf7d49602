#pragma once

// The syntax of an einsum program.

#include <optional>
#include <string>
#include <vector>

#include "frontend/parser.h"

namespace einforge::frontend {

/// One entry after `where`.
struct Range {
  Node axis;
  /// The end, or the beginning and the end.
  std::vector<Node> bounds;
  bool is_range_call = false;  ///< Written `range(...)`.
  /// For `rows:48`, the sample. The one bound is then the name.
  std::optional<Node> sample;
};

struct Statement {
  Node target;  ///< A Subscript of a Name.
  /// What comes before the `=`: nothing, a symbol such as "+", or a name such as "argmax".
  std::string reducer;
  Span assignment;
  bool is_scatter = false;
  Node value;
  std::vector<Range> ranges;

  [[nodiscard]] const std::string& name() const { return target[0].text; }
};

/// There is at least one.
std::vector<Statement> parse_statements(const Source& source);

}  // namespace einforge::frontend
