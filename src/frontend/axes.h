#pragma once

// Finds a statement's axes, and where each gets its extent from.

#include <string>
#include <vector>

#include "frontend/scope.h"
#include "frontend/statement.h"

namespace einforge::frontend {

struct AxisUse {
  std::string name;
  Span first_use;
  bool is_output = false;
  const Range* range = nullptr;
  ir::Expr inferred;  ///< Without a range: the size of the first dimension that it indexes alone.

  /// In this axis's range, whether `other` means a named size, where an axis has that name too.
  [[nodiscard]] bool prefers_size(const std::string& other) const {
    return is_output || !range->is_range_call || other == name;
  }
};

/// In order of first use, except that each comes after the axes that its range mentions.
/// Also declares the named sizes that the statement introduces.
std::vector<AxisUse> find_axes(const Statement& statement, Scope& scope);

}  // namespace einforge::frontend
