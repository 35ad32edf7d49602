#pragma once

#include "frontend/scope.h"
#include "frontend/statement.h"

namespace einforge::frontend {

/// Adds the stages that compute a statement, and defines its tensor.
void add_statement(const Statement& statement, Scope& scope, bool updates_results);

}  // namespace einforge::frontend
