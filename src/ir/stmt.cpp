#include "ir/stmt.h"

#include <unordered_set>

#include "ir/traverse.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace einforge::ir {
namespace {

template <class Node>
Stmt make(Node node) {
  return std::make_shared<const StmtNode>(StmtNode{std::move(node)});
}

template <class Item, class Fn>
std::vector<Item> map_each(std::vector<Item> items, const Fn& fn) {
  for (Item& item : items) item = fn(item);
  return items;
}

}  // namespace

Exprs own_exprs(const Stmt& stmt) {
  return std::visit(Overloaded{
                        [](const For& s) { return Exprs{s.begin, s.end}; },
                        [](const If& s) { return Exprs{s.condition}; },
                        [](const Store& s) {
                          Exprs all = s.indices;
                          all.push_back(s.value);
                          if (s.mask) all.push_back(s.mask);
                          return all;
                        },
                        [](const Prefetch& s) { return s.indices; },
                        [](const auto&) { return Exprs{}; },
                    },
                    stmt->node);
}

Stmts children_of(const Stmt& stmt) {
  return std::visit(Overloaded{
                        [](const For& s) { return Stmts{s.body}; },
                        [](const If& s) { return Stmts{s.then, s.otherwise}; },
                        [](const Allocate& s) { return Stmts{s.body}; },
                        [](const Seq& s) { return s.stmts; },
                        [](const auto&) { return Stmts{}; },
                    },
                    stmt->node);
}

Stmt loop(Expr var, Expr begin, Expr end, LoopKind kind, Stmt body) {
  const auto first = as_int(begin);
  const auto limit = as_int(end);
  if (!body || (first && limit && *limit <= *first)) return nullptr;
  return make(For{std::move(var), std::move(begin), std::move(end), kind, std::move(body)});
}

Stmt branch(Expr condition, Stmt then, Stmt otherwise) {
  ensure(condition.type().is_bool(), "a branch needs a bool condition");
  if (const auto known = as_int(condition)) return *known != 0 ? then : otherwise;
  if (!then && !otherwise) return nullptr;
  if (!then) return make(If{logical_not(std::move(condition)), std::move(otherwise), nullptr});
  return make(If{std::move(condition), std::move(then), std::move(otherwise)});
}

Stmt store(Buffer buffer, Exprs indices, Expr value, Expr mask) {
  ensure(indices.size() == buffer->shape.size(), "a store has one index for each dimension");
  ensure(value.type().element() == buffer->type.element(), "a store has its buffer's type");
  if (mask && is_const(mask, 0)) return nullptr;
  if (mask && is_const(mask, 1)) mask = {};
  return make(Store{std::move(buffer), std::move(indices), std::move(value), std::move(mask)});
}

Stmt allocate(Buffer buffer, Stmt body) {
  return body ? make(Allocate{std::move(buffer), std::move(body)}) : nullptr;
}

Stmt prefetch(Buffer buffer, Exprs indices) {
  return make(Prefetch{std::move(buffer), std::move(indices)});
}

Stmt seq(const Stmts& stmts) {
  Stmts flat;
  for (const Stmt& stmt : stmts) {
    if (const auto* nested = as<Seq>(stmt)) {
      flat.insert(flat.end(), nested->stmts.begin(), nested->stmts.end());
    } else if (stmt) {
      flat.push_back(stmt);
    }
  }
  if (flat.size() > 1) return make(Seq{std::move(flat)});
  return flat.empty() ? nullptr : flat.front();
}

Stmt map_parts(const Stmt& stmt, const ExprFn& on_expr, const StmtFn& on_child) {
  if (!stmt) return nullptr;
  const auto child = [&](const Stmt& s) { return s ? on_child(s) : nullptr; };
  // Parts are mapped in source order, so that stateful callbacks act alike under every compiler.
  return std::visit(
      Overloaded{
          [&](const For& s) {
            Exprs bounds = map_each(Exprs{s.begin, s.end}, on_expr);
            return loop(s.var, bounds[0], bounds[1], s.kind, child(s.body));
          },
          [&](const If& s) {
            Expr condition = on_expr(s.condition);
            Stmts sides = map_each(Stmts{s.then, s.otherwise}, child);
            return branch(std::move(condition), sides[0], sides[1]);
          },
          [&](const Store& s) {
            Exprs indices = map_each(s.indices, on_expr);
            Expr value = on_expr(s.value);
            return store(s.buffer, std::move(indices), value, s.mask ? on_expr(s.mask) : Expr());
          },
          [&](const Allocate& s) { return allocate(s.buffer, child(s.body)); },
          [&](const Prefetch& s) { return prefetch(s.buffer, map_each(s.indices, on_expr)); },
          [&](const Seq& s) { return seq(map_each(s.stmts, child)); },
      },
      stmt->node);
}

Stmt map_exprs(const Stmt& stmt, const ExprFn& on_expr) {
  return map_parts(stmt, on_expr, [&](const Stmt& child) { return map_exprs(child, on_expr); });
}

Stmt map_stmts(const Stmt& stmt, const StmtFn& rule) {
  const Stmt rebuilt = map_parts(
      stmt, [](const Expr& e) { return e; },
      [&](const Stmt& child) { return map_stmts(child, rule); });
  return rebuilt ? rule(rebuilt) : nullptr;
}

void visit(const Stmt& stmt, const std::function<void(const Stmt&)>& enter) {
  if (!stmt) return;
  enter(stmt);
  for (const Stmt& child : children_of(stmt)) visit(child, enter);
}

Exprs exprs_of(const Stmt& stmt) {
  Exprs all;
  visit(stmt, [&](const Stmt& s) {
    for (Expr& e : own_exprs(s)) all.push_back(std::move(e));
  });
  return all;
}

std::vector<Buffer> buffers_of(const Stmt& stmt) {
  std::vector<Buffer> buffers;
  std::unordered_set<Buffer> seen;
  const auto note = [&](const Buffer& buffer) {
    if (buffer && seen.insert(buffer).second) buffers.push_back(buffer);
  };
  visit(exprs_of(stmt), [&](const Expr& e) {
    note(e->buffer);
    return e->has_load;
  });
  visit(stmt, [&](const Stmt& s) {
    if (const auto* write = as<Store>(s)) note(write->buffer);
    if (const auto* hint = as<Prefetch>(s)) note(hint->buffer);
  });
  return buffers;
}

}  // namespace einforge::ir
