#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "ir/traverse.h"
#include "lower/passes.h"
#include "support/error.h"

namespace einforge::lower {
namespace {

using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Stmt;

int64_t lane_of(const Expr& e, int lane) {
  switch (e.op()) {
    case Op::Const: return e->integer;
    case Op::Broadcast: return lane_of(e[0], 0);
    case Op::Ramp: return lane_of(e[0], 0) + (lane_of(e[1], 0) * lane);
    default:
      ensure(e->args.size() == 2, "a register's index is a constant");
      return ir::fold_integers(e.op(), ir::kIndex, lane_of(e[0], lane), lane_of(e[1], lane));
  }
}

/// Interleaves the low or the high halves of each block of `block` lanes.
Expr zip(const Expr& a, const Expr& b, int block, int half) {
  const int lanes = a.type().lanes;
  std::vector<int> picks(lanes);
  for (int i = 0; i < lanes; ++i) {
    picks[i] = (i % 2 * lanes) + (i / block * block) + (half * block / 2) + (i % block / 2);
  }
  return ir::shuffle({a, b}, std::move(picks));
}

/// The even or the odd blocks of `a`, and then those of `b`.
Expr unzip(const Expr& a, const Expr& b, int block, int parity) {
  std::vector<int> picks(a.type().lanes);
  for (int i = 0; i < std::ssize(picks); ++i)
    picks[i] = (((2 * (i / block)) + parity) * block) + (i % block);
  return ir::shuffle({a, b}, std::move(picks));
}

/// First within 128-bit blocks and then between them: each step is one instruction everywhere.
Exprs transpose(Exprs rows) {
  const int count = static_cast<int>(rows.size());
  const int block = std::clamp(128 / rows[0].type().bits, 1, count);
  const int blocks = count / block;
  for (int round = 1; round < block; round *= 2) {
    Exprs next(count);
    for (int i = 0; i < count; ++i) {
      const int first = (i / block * block) + (i % block / 2);
      next[i] = zip(rows[first], rows[first + (block / 2)], block, i % 2);
    }
    rows = std::move(next);
  }
  for (int round = 1; round < blocks; round *= 2) {
    Exprs next(count);
    for (int i = 0; i < count; ++i) {
      const int first = (2 * (i / block % (blocks / 2)) * block) + (i % block);
      next[i] = unzip(rows[first], rows[first + block], block, i / block / (blocks / 2));
    }
    rows = std::move(next);
  }
  return rows;
}

/// Any lanes of any registers, with one shuffle for each register after the first.
Expr collect_lanes(const Expr& load, const Buffer& vectors) {
  const int lanes = vectors->type.lanes;
  ensure(load.type().lanes == lanes, "a vector that spans registers is as wide as they are");
  std::map<int64_t, std::vector<int>> takers;
  for (int lane = 0; lane < lanes; ++lane) takers[lane_of(load[0], lane) / lanes].push_back(lane);
  Expr collected;
  std::vector<int> picks(lanes);
  for (const auto& [number, own] : takers) {
    const Expr source = ir::load(vectors, {ir::index(number)});
    for (const int lane : own)
      picks[lane] = static_cast<int>(lane_of(load[0], lane) % lanes) + (collected ? lanes : 0);
    if (!collected) {
      collected = source;
      continue;
    }
    collected = ir::shuffle({collected, source}, picks);
    std::iota(picks.begin(), picks.end(), 0);
  }
  return collected;
}

class Promoter {
 public:
  explicit Promoter(const Stmt& body) {
    ir::visit(body, [&](const Stmt& stmt) {
      const auto* write = ir::as<ir::Store>(stmt);
      if (write == nullptr || write->buffer->scope != ir::Scope::Register) return;
      const Buffer& buffer = write->buffer;
      const ir::Type type = write->value.type();
      if (vectors_.contains(buffer)) return;
      vectors_[buffer] = ir::make_buffer(
          buffer->name, type, {ir::floor_div(buffer->shape[0], type.lanes)}, buffer->scope);
    });
  }

  Stmt rewrite(const Stmt& body) {
    ir::Rewriter loads([&](const Expr& e) {
      if (!e->buffer || e->buffer->scope != ir::Scope::Register) return e;
      // Any value will do for a register that is never written.
      return vectors_.contains(e->buffer) ? read(e) : ir::constant(e.type(), 0);
    });
    return ir::map_stmts(ir::map_exprs(body, std::ref(loads)), [&](const Stmt& stmt) {
      if (const auto* s = ir::as<ir::Store>(stmt); s && vectors_.contains(s->buffer))
        return write(*s);
      const auto* s = ir::as<ir::Allocate>(stmt);
      if (s == nullptr || s->buffer->scope != ir::Scope::Register) return stmt;
      return vectors_.contains(s->buffer) ? ir::allocate(vectors_.at(s->buffer), s->body) : s->body;
    });
  }

 private:
  Stmt write(const ir::Store& store) const {
    const Buffer& vectors = vectors_.at(store.buffer);
    const int lanes = vectors->type.lanes;
    const int64_t first = lane_of(store.indices[0], 0);
    ensure(store.value.type() == vectors->type && first % lanes == 0 &&
               lane_of(store.indices[0], lanes - 1) == first + lanes - 1,
           "registers are written a whole vector at a time");
    const Exprs slot{ir::index(first / lanes)};
    return ir::store(
        vectors, slot,
        store.mask ? ir::select(store.mask, store.value, ir::load(vectors, slot)) : store.value);
  }

  Expr read(const Expr& load) {
    const Buffer& vectors = vectors_.at(load->buffer);
    const int lanes = vectors->type.lanes;
    Exprs sources;
    std::vector<int> picks;
    bool in_place = load.type().lanes == lanes;
    for (int lane = 0; lane < load.type().lanes; ++lane) {
      const int64_t position = lane_of(load[0], lane);
      const Expr source = ir::load(vectors, {ir::index(position / lanes)});
      if (sources.empty() || sources.back() != source) sources.push_back(source);
      picks.push_back(static_cast<int>(position % lanes));
      in_place &= picks.back() == lane;
    }
    if (sources.size() == 1) return in_place ? sources[0] : ir::shuffle(sources, picks);
    if (std::ssize(sources) != lanes || std::ranges::count(picks, picks[0]) != lanes)
      return collect_lanes(load, vectors);
    Exprs& columns = transposed_[sources[0]];
    if (columns.empty()) columns = transpose(sources);
    return columns[picks[0]];
  }

  std::unordered_map<Buffer, Buffer> vectors_;
  std::unordered_map<Expr, Exprs> transposed_;  ///< By the first row.
};

}  // namespace

Stmt promote_registers(const Stmt& body) { return Promoter(body).rewrite(body); }

}  // namespace einforge::lower
