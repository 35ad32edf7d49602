#pragma once

// Statements of the loop IR. Immutable; a null Stmt does nothing.

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "ir/expr.h"

namespace einforge::ir {

struct StmtNode;
using Stmt = std::shared_ptr<const StmtNode>;
using Stmts = std::vector<Stmt>;

enum class LoopKind : uint8_t {
  Serial,
  Parallel,    ///< Iterations are independent, and go to threads.
  Unrolled,    ///< Constant bounds.
  Vectorized,  ///< Constant bounds from 0; iterations are independent, and become lanes.
};

/// `var` takes the values begin <= var < end. The bounds are evaluated once.
struct For {
  Expr var, begin, end;
  LoopKind kind = LoopKind::Serial;
  Stmt body;
};

struct If {
  Expr condition;
  Stmt then, otherwise;
};

/// Lanes are written in order. A vector `mask`, which only lowering makes, turns lanes off.
struct Store {
  Buffer buffer;
  Exprs indices;
  Expr value;
  Expr mask;
};

/// Uninitialised storage that lives while `body` runs.
struct Allocate {
  Buffer buffer;
  Stmt body;
};

/// A hint that an element will be loaded soon. It may lie outside the buffer.
struct Prefetch {
  Buffer buffer;
  Exprs indices;
};

struct Seq {
  Stmts stmts;
};

struct StmtNode {
  std::variant<For, If, Store, Allocate, Prefetch, Seq> node;
};

template <class Node>
const Node* as(const Stmt& stmt) {
  return stmt ? std::get_if<Node>(&stmt->node) : nullptr;
}

// Constructors. They drop what does nothing, and flatten sequences.
Stmt loop(Expr var, Expr begin, Expr end, LoopKind kind, Stmt body);
Stmt branch(Expr condition, Stmt then, Stmt otherwise = nullptr);
Stmt store(Buffer buffer, Exprs indices, Expr value, Expr mask = {});
Stmt allocate(Buffer buffer, Stmt body);
Stmt prefetch(Buffer buffer, Exprs indices);
Stmt seq(const Stmts& stmts);

/// The expressions that one statement holds itself, and the statements directly below it.
Exprs own_exprs(const Stmt& stmt);
Stmts children_of(const Stmt& stmt);

using ExprFn = std::function<Expr(const Expr&)>;
using StmtFn = std::function<Stmt(const Stmt&)>;

/// Rebuilds one statement from its own expressions and its direct children, each mapped.
Stmt map_parts(const Stmt& stmt, const ExprFn& on_expr, const StmtFn& on_child);
/// Maps every expression of a whole tree.
Stmt map_exprs(const Stmt& stmt, const ExprFn& on_expr);
/// Rewrites every statement of a tree, children first.
Stmt map_stmts(const Stmt& stmt, const StmtFn& rule);
/// Visits every statement of a tree, parents first.
void visit(const Stmt& stmt, const std::function<void(const Stmt&)>& enter);
/// Every expression that the statements of a tree hold directly.
Exprs exprs_of(const Stmt& stmt);
/// The buffers that a tree touches, in order of first appearance.
std::vector<Buffer> buffers_of(const Stmt& stmt);

}  // namespace einforge::ir
