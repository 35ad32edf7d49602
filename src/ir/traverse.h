#pragma once

#include <functional>
#include <unordered_map>

#include "ir/expr.h"

namespace einforge::ir {

using ExprMap = std::unordered_map<Expr, Expr>;

/// Calls `enter` once for each distinct node, parents first. Returning false skips its operands.
void visit(const Exprs& roots, const std::function<bool(const Expr&)>& enter);

/// The distinct nodes of one kind, outer ones first, left to right.
Exprs collect(const Exprs& roots, Op op);

bool contains(const Expr& e, const Expr& part);
bool contains_any(const Expr& e, const Exprs& parts);

/// Rebuilds expressions from the leaves up. It remembers, so a shared node is rewritten once.
class Rewriter {
 public:
  /// Gets a node whose operands are already rewritten, and returns it or its replacement.
  using Rule = std::function<Expr(const Expr&)>;

  /// `replaced` nodes are swapped as they are found, and not looked into.
  explicit Rewriter(Rule rule, ExprMap replaced = {})
      : rule_(std::move(rule)), done_(std::move(replaced)) {}

  Expr operator()(const Expr& e);
  Exprs operator()(const Exprs& list);

 private:
  Rule rule_;
  ExprMap done_;
};

/// Replaces variables, or any other nodes, all at once.
Expr substitute(const Expr& e, ExprMap replacements);
Exprs substitute(const Exprs& list, ExprMap replacements);

/// from[i] -> to[i].
ExprMap pair_up(const Exprs& from, const Exprs& to);

}  // namespace einforge::ir
