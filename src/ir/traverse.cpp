#include "ir/traverse.h"

#include <algorithm>
#include <unordered_set>

#include "support/error.h"

namespace einforge::ir {

void visit(const Exprs& roots, const std::function<bool(const Expr&)>& enter) {
  std::unordered_set<const ExprNode*> seen;
  std::vector<const Expr*> pending;
  const auto push = [&](const Exprs& list) {
    for (size_t i = list.size(); i-- > 0;) pending.push_back(&list[i]);
  };
  push(roots);
  while (!pending.empty()) {
    const Expr& e = *pending.back();
    pending.pop_back();
    if (seen.insert(e.get()).second && enter(e)) push(e->args);
  }
}

Exprs collect(const Exprs& roots, Op op) {
  Exprs found;
  visit(roots, [&](const Expr& e) {
    if (e.op() == op) found.push_back(e);
    return op != Op::Load || e->has_load;
  });
  return found;
}

bool contains(const Expr& e, const Expr& part) {
  if (e == part) return true;
  // A node is always younger than its operands.
  if (e->serial < part->serial) return false;
  bool found = false;
  visit(e->args, [&](const Expr& node) {
    found |= node == part;
    return !found && node->serial > part->serial;
  });
  return found;
}

bool contains_any(const Expr& e, const Exprs& parts) {
  return std::ranges::any_of(parts, [&](const Expr& part) { return contains(e, part); });
}

Expr Rewriter::operator()(const Expr& e) {
  if (const auto known = done_.find(e); known != done_.end()) return known->second;
  Expr result = e->args.empty() ? e : with_args(e, (*this)(e->args));
  if (rule_) result = rule_(result);
  done_.emplace(e, result);
  return result;
}

Exprs Rewriter::operator()(const Exprs& list) {
  Exprs results;
  results.reserve(list.size());
  for (const Expr& e : list) results.push_back((*this)(e));
  return results;
}

Expr substitute(const Expr& e, ExprMap replacements) {
  return Rewriter(nullptr, std::move(replacements))(e);
}

Exprs substitute(const Exprs& list, ExprMap replacements) {
  return Rewriter(nullptr, std::move(replacements))(list);
}

ExprMap pair_up(const Exprs& from, const Exprs& to) {
  ensure(from.size() == to.size(), "each replaced node has a replacement");
  ExprMap pairs;
  for (size_t i = 0; i < from.size(); ++i) pairs.emplace(from[i], to[i]);
  return pairs;
}

}  // namespace einforge::ir
