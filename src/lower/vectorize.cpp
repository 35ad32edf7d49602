#include <algorithm>
#include <bit>

#include "arith/affine.h"
#include "ir/traverse.h"
#include "lower/passes.h"
#include "support/error.h"

namespace einforge::lower {
namespace {

using ir::Expr;
using ir::Op;
using ir::Stmt;

/// An index as a scalar base plus a constant for each lane.
struct LanePattern {
  Expr base;
  std::vector<int64_t> offsets;
};

class Vectorizer {
 public:
  Vectorizer(Expr lane, int lanes, const Machine& machine)
      : lane_(std::move(lane)), lanes_(lanes), machine_(machine) {}

  Stmt rewrite(const Stmt& stmt) {
    if (const auto* write = ir::as<ir::Store>(stmt)) {
      if (Stmt shuffled = store_by_shuffles(*write)) return shuffled;
      const auto widen = [&](const Expr& e) { return e ? ir::broadcast(rewrite(e), lanes_) : e; };
      return ir::store(write->buffer, {widen(write->indices[0])}, widen(write->value),
                       widen(write->mask));
    }
    if (const auto* effect = ir::as<ir::Evaluate>(stmt))
      return ir::statement(ir::Evaluate{rewrite(effect->value)});
    const auto scalar = [&](const Expr& e) {
      ensure(!ir::contains(e, lane_),
             "control flow in a vectorised loop is the same for all lanes");
      return e;
    };
    return ir::map_parts(stmt, scalar, [&](const Stmt& child) { return rewrite(child); });
  }

 private:
  Expr rewrite(const Expr& e) {
    if (e->serial < lane_->serial) return e;
    if (const auto known = done_.find(e); known != done_.end()) return known->second;
    Expr result = rewrite_node(e);
    done_.emplace(e, result);
    return result;
  }

  Expr rewrite_node(const Expr& e) {
    if (e.type() == ir::kIndex) {
      if (Expr linear = as_ramp(e, ir::kIndex)) return linear;
    }
    Expr special;
    if (e->buffer && e->buffer->scope != ir::Scope::Register) {
      special = load_by_shuffles(e);
    } else if (e.op() == Op::Cast && e[0].type().is_index() && e.type().is_integer()) {
      special = as_ramp(e[0], e.type());
    } else if (e.type().is_bool() && e->args.size() == 2 && e[0].type().is_index()) {
      special = narrow_comparison(e);
    }
    if (special) return special;
    if (e.op() == Op::Dot) {
      for (const Expr& word : {e[1], e[2]}) share_one_load(word);
    }
    ir::Exprs args;
    for (const Expr& arg : e->args) args.push_back(rewrite(arg));
    return ir::with_args(e, std::move(args));
  }

  /// Where the lanes' words follow one another in memory, their parts are picked out of one load.
  /// The code generator then sees that picking and joining them changes nothing.
  void share_one_load(const Expr& word) {
    const ir::Exprs parts = ir::collect({word}, Op::Load);
    const int group = static_cast<int>(parts.size());
    if (group < 2 || parts[0]->buffer->scope == ir::Scope::Register || parts[0][0]->has_load ||
        parts[0].type().bits * group != word.type().bits ||
        arith::stride_along(parts[0][0], lane_) != group) {
      return;
    }
    const arith::Affine first = arith::Affine::of(parts[0][0]);
    for (int k = 1; k < group; ++k) {
      const arith::Affine gap = arith::Affine::of(parts[k][0]).plus(first, -1);
      if (parts[k]->buffer != parts[0]->buffer || !gap.terms.empty() || gap.offset != k) return;
    }
    const Expr all = ir::load(
        parts[0]->buffer, {ir::ramp(first.without(lane_).expr(), ir::index(1), lanes_ * group)});
    for (int k = 0; k < group; ++k) {
      std::vector<int> picks(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) picks[lane] = (lane * group) + k;
      done_[parts[k]] = ir::shuffle({all}, std::move(picks));
    }
  }

  Expr as_ramp(const Expr& e, ir::Type type) const {
    const int64_t stride = arith::stride_along(e, lane_).value_or(0);
    if (stride == 0) return {};
    return ir::ramp(ir::cast(type, arith::Affine::of(e).without(lane_).expr()),
                    ir::constant(type, stride), lanes_);
  }

  /// Compares small lane numbers with one scalar, rather than vectors of 64-bit indices.
  Expr narrow_comparison(const Expr& e) const {
    const Expr gap = e[1] - e[0];
    const int64_t stride = arith::stride_along(gap, lane_).value_or(0);
    if (stride == 0 || std::abs(stride) > (1 << 20)) return {};
    const int64_t reach = std::abs(stride) * lanes_;
    // Masks that are as wide as the data need no conversion.
    ir::Type type{ir::TypeCode::Int,
                  static_cast<uint16_t>(std::clamp(machine_.vector_bytes * 8 / lanes_, 8, 64))};
    if (reach > ir::highest(type)->integer) type = ir::kInt32;
    const Expr base = arith::Affine::of(gap).without(lane_).expr();
    const Expr clamped = ir::max(ir::min(base, ir::index(reach)), ir::index(-reach));
    return ir::binary(e.op(), ir::ramp(ir::constant(type, 0), ir::constant(type, -stride), lanes_),
                      ir::cast(type, clamped));
  }

  std::optional<LanePattern> pattern_of(const Expr& index) const {
    arith::Affine base = arith::Affine::of(index);
    arith::Affine moving;
    for (const auto& term : base.terms) {
      if (ir::contains(term.atom, lane_)) moving.terms.push_back(term);
    }
    if (moving.terms.empty()) return std::nullopt;
    const bool is_linear = moving.terms.size() == 1 && moving.terms[0].atom == lane_;
    if (is_linear && std::abs(moving.terms[0].scale) > (1 << 20)) return std::nullopt;
    LanePattern pattern{base.plus(moving, -1).expr()};
    for (int lane = 0; lane < lanes_; ++lane) {
      const auto offset =
          is_linear ? moving.terms[0].scale * lane
                    : ir::as_int(ir::substitute(moving.expr(), {{lane_, ir::index(lane)}}));
      if (!offset || std::abs(*offset) > (1 << 30)) return std::nullopt;
      pattern.offsets.push_back(*offset);
    }
    return pattern;
  }

  /// Lanes that lie close together are picked out of plain loads, which stay between the first
  /// and the last of them. Gathers cost several times as much.
  Expr load_by_shuffles(const Expr& e) {
    if (arith::stride_along(e[0], lane_) == 1) return {};
    const auto pattern = pattern_of(e[0]);
    if (!pattern) return {};
    const auto [low, high] = std::ranges::minmax(pattern->offsets);
    const Expr mask = e.op() == Op::MaskedLoad ? rewrite(e[1]) : ir::boolean(true);
    std::vector<int64_t> sorted = pattern->offsets;
    std::ranges::sort(sorted);
    const bool repeats = std::ranges::adjacent_find(sorted) != sorted.end();
    if (high - low >= Machine::kMaxShuffledStride * lanes_ || (repeats && mask.type().is_vector()))
      return {};

    const int width =
        static_cast<int>(std::min<int64_t>(lanes_, std::bit_floor<uint64_t>(high - low + 1)));
    if (width == 1)
      return ir::broadcast(ir::masked_load(e->buffer, pattern->base + low, mask), lanes_);
    Expr result;
    std::vector<int> have(lanes_, -1);
    for (auto next = sorted.begin(); next != sorted.end();) {
      const int64_t start = std::min(*next, high + 1 - width);
      next = std::lower_bound(next, sorted.end(), start + width);
      std::vector<int> picks(lanes_, -1);
      std::vector<int> wanted_by(width, lanes_);
      for (int lane = 0; lane < lanes_; ++lane) {
        const int64_t place = pattern->offsets[lane] - start;
        if (have[lane] >= 0 || place < 0 || place >= width) continue;
        picks[lane] = static_cast<int>(place);
        wanted_by[place] = lane;
      }
      const Expr piece_mask = mask.type().is_vector()
                                  ? ir::shuffle({mask, ir::constant(mask.type(), 0)}, wanted_by)
                                  : mask;
      const Expr piece = ir::masked_load(
          e->buffer, ir::ramp(arith::Affine::of(pattern->base + start).expr(), ir::index(1), width),
          piece_mask);
      merge_piece(result, have, piece, picks);
    }
    return ir::shuffle({result}, have);
  }

  /// Where masked stores are cheap, a short stride spreads the lanes over a few of them.
  Stmt store_by_shuffles(const ir::Store& write) {
    const int64_t stride = arith::stride_along(write.indices[0], lane_).value_or(0);
    if (stride < 2 || stride > machine_.max_store_stride()) return nullptr;
    const Expr base = arith::Affine::of(write.indices[0]).without(lane_).expr();
    const Expr value = ir::broadcast(rewrite(write.value), lanes_);
    const Expr mask = ir::broadcast(write.mask ? rewrite(write.mask) : ir::boolean(true), lanes_);
    // The value may read this very buffer, so it is held before any part is stored.
    const ir::Buffer held =
        ir::make_buffer("spread", value.type().element(), {ir::index(lanes_)}, ir::Scope::Register);
    const ir::Exprs all{ir::ramp(ir::index(0), ir::index(1), lanes_)};
    ir::Stmts parts{ir::store(held, all, value)};
    for (int64_t start = 0; start <= (lanes_ - 1) * stride; start += lanes_) {
      std::vector<int> picks(lanes_, -1);
      std::vector<int> enabled(lanes_, lanes_);
      for (int i = 0; i < lanes_; ++i) {
        if ((start + i) % stride == 0)
          picks[i] = enabled[i] = static_cast<int>((start + i) / stride);
      }
      parts.push_back(ir::store(write.buffer, {ir::ramp(base + start, ir::index(1), lanes_)},
                                ir::shuffle({ir::load(held, all)}, picks),
                                ir::shuffle({mask, ir::constant(mask.type(), 0)}, enabled)));
    }
    return ir::allocate(held, ir::seq(parts));
  }

  /// Adds the lanes `picks` of `piece` to `result`, where `have` says which lane is whose so far.
  void merge_piece(Expr& result, std::vector<int>& have, Expr piece, std::vector<int> picks) const {
    const auto in_place = [&](std::vector<int>& lanes) {
      for (int lane = 0; lane < lanes_; ++lane) lanes[lane] = lanes[lane] < 0 ? -1 : lane;
    };
    if (piece.type().lanes != lanes_) {
      piece = ir::shuffle({piece}, picks);
      in_place(picks);
    }
    if (!result) {
      result = piece;
      have = picks;
      return;
    }
    for (int lane = 0; lane < lanes_; ++lane) {
      if (picks[lane] >= 0) have[lane] = lanes_ + picks[lane];
    }
    result = ir::shuffle({result, piece}, have);
    in_place(have);
  }

  Expr lane_;
  int lanes_;
  const Machine& machine_;
  ir::ExprMap done_;
};

}  // namespace

Stmt vectorize_loops(const Stmt& body, const Machine& machine) {
  return ir::map_stmts(body, [&](const Stmt& stmt) {
    const auto* loop = ir::as<ir::For>(stmt);
    if (loop == nullptr || loop->kind != ir::LoopKind::Vectorized) return stmt;

    return Vectorizer(loop->var, static_cast<int>(loop->end->integer), machine).rewrite(loop->body);
  });
}

}  // namespace einforge::lower
