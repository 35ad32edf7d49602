#include "plan/pieces.h"

#include <bit>

namespace einforge::plan {
namespace {

using ir::Expr;
using ir::Stmt;

Stmt repeat(const std::string& name, const Expr& count, arith::Simplifier& facts,
            const std::function<Stmt(const Expr&)>& body) {
  if (facts.bounds(count).hi <= 0) return nullptr;
  const Expr step = ir::var(name);
  facts.bind(step, ir::index(0), count);
  return ir::loop(step, ir::index(0), count, ir::LoopKind::Serial, body(step));
}

Piece exact(const Expr& first, int64_t count) { return {first, count, ir::index(count)}; }

}  // namespace

Stmt cover(const std::string& name, const arith::Range& range, int64_t step, Tail tail, int lanes,
           arith::Simplifier& facts, const PieceFn& body) {
  const Expr extent = facts(ir::max(range.extent(), ir::index(0)));
  const Expr full = facts(ir::floor_div(extent, step));
  const Expr rest = facts(ir::floor_mod(extent, step));
  const Expr rest_first = facts(range.first + full * step);
  const int64_t longest_rest = facts.bounds(rest).hi;

  ir::Stmts parts{repeat(name, full, facts, [&](const Expr& i) {
    return body(exact(facts(range.first + i * step), step));
  })};
  if (const auto lengths = arith::residues(extent, step)) {
    for (const int64_t length : *lengths) {
      const Expr applies = facts(ir::eq(rest, ir::index(length)));
      if (length == 0 || ir::is_const(applies, 0)) continue;
      parts.push_back(ir::branch(applies, body(exact(rest_first, length))));
    }
  } else if (tail == Tail::Masked) {
    parts.push_back(repeat(name, facts(ir::ceil_div(rest, lanes)), facts, [&](const Expr& i) {
      return body({facts(rest_first + i * lanes), lanes,
                   facts(ir::min(ir::index(lanes), rest - i * lanes))});
    }));
  } else if (tail == Tail::Halving) {
    for (auto length = static_cast<int64_t>(std::bit_floor<uint64_t>(longest_rest)); length > 0;
         length /= 2) {
      const Expr left = ir::floor_mod(rest, 2 * length);
      parts.push_back(ir::branch(facts(ir::le(ir::index(length), left)),
                                 body(exact(facts(rest_first + rest - left), length))));
    }
  } else {
    parts.push_back(
        repeat(name, rest, facts, [&](const Expr& i) { return body(exact(rest_first + i, 1)); }));
  }
  return ir::seq(parts);
}

}  // namespace einforge::plan
