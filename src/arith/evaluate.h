#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>

#include "ir/expr.h"

namespace einforge::arith {

/// Computes index, integer and bool expressions that load nothing, from values of their variables.
/// It remembers, so a node that expressions share is computed once.
class Evaluator {
 public:
  /// variables[i] has values[i].
  Evaluator(const ir::Exprs& variables, std::span<const int64_t> values);

  /// None if index arithmetic that the value depends on leaves int64.
  std::optional<int64_t> operator()(const ir::Expr& e);

 private:
  std::optional<int64_t> compute(const ir::Expr& e);

  std::unordered_map<ir::Expr, std::optional<int64_t>> known_;
};

}  // namespace einforge::arith
