// One register tile of a stage that has inner axes: start, loop, combine the lanes, finish.

#include <algorithm>

#include "graph/analysis.h"
#include "graph/externs.h"
#include "ir/traverse.h"
#include "plan/amx.h"
#include "plan/tile_body.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Axis;
using graph::ReducerKind;
using graph::StageKind;
using ir::Expr;
using ir::Exprs;
using ir::LoopKind;
using ir::Op;
using ir::Stmt;

/// One register buffer for each component of a reducer's state.
using Registers = std::vector<ir::Buffer>;

Exprs load_all(const Registers& registers, const Expr& slot) {
  Exprs values;
  for (const ir::Buffer& buffer : registers) values.push_back(ir::load(buffer, {slot}));
  return values;
}

Stmt store_all(const Registers& registers, const Expr& slot, const Exprs& values) {
  ir::Stmts stores;
  for (size_t i = 0; i < values.size(); ++i) {
    stores.push_back(ir::store(registers[i], {slot}, ir::cast(registers[i]->type, values[i])));
  }
  return ir::seq(stores);
}

class FoldTile {
 public:
  FoldTile(const TileContext& context, const TileShape& shape)
      : context_(context),
        stage_(context.stage),
        tile_(context.registers),
        facts_(context.facts),
        spatial_(shape),
        wide_(shape),
        inner_(context.stage.inner) {
    const int64_t position = tile_.vector_axis - std::ssize(stage_.axes);
    lanes_are_inner_ = position >= 0;
    if (!lanes_are_inner_) return;
    std::rotate(inner_.begin() + position, inner_.begin() + position + 1, inner_.end());
    wide_.set_vector(inner_.back().var, {ir::index(0), step(), ir::index(step())}, tile_.lanes,
                     tile_.vectors);
  }

  Stmt emit() {
    if (stage_.kind == StageKind::Update) return inner_loops(0, ir::boolean(true));
    state_ = make_registers(wide_, stage_.reducer.state);
    steps_.push_back(emit_result_prefetches(context_, spatial_));
    steps_.push_back(reset(state_));
    plan_blocks();
    steps_.push_back(inner_loops(0, ir::boolean(true)));
    if (!total_.empty()) {
      steps_.push_back(
          wide_.each_lane(store_all(state_, wide_.slot(), load_all(total_, wide_.slot()))));
    }
    if (stage_.kind == StageKind::Reduce) {
      if (lanes_are_inner_) combine_lanes();
      finish();
    }
    Stmt body = ir::seq(steps_);
    for (const ir::Buffer& buffer : scratch_) body = ir::allocate(buffer, body);
    return body;
  }

 private:
  [[nodiscard]] int64_t step() const { return int64_t{tile_.lanes} * tile_.vectors; }

  Registers make_registers(const TileShape& shape, const Exprs& like) {
    Registers registers;
    for (const Expr& e : like)
      registers.push_back(shape.make_registers(stage_.name() + ".acc", e.type()));
    scratch_.insert(scratch_.end(), registers.begin(), registers.end());
    return registers;
  }

  [[nodiscard]] Stmt reset(const Registers& registers) const {
    return wide_.each_lane(store_all(registers, wide_.slot(), stage_.reducer.identity));
  }

  [[nodiscard]] Exprs combine(const Exprs& state, const Exprs& next) const {
    if (stage_.reducer.kind == ReducerKind::Sum) {
      const Expr& term = next[0];
      if (term.op() == Op::Dot && ir::is_const(term[0], 0)) {
        return {ir::with_args(term, {state[0], term[1], term[2]})};
      }
      return {state[0] + ir::cast(state[0].type(), term)};
    }
    ir::ExprMap values = ir::pair_up(stage_.reducer.state, state);
    values.merge(ir::pair_up(stage_.reducer.next, next));
    return ir::substitute(stage_.reducer.combine, std::move(values));
  }

  /// registers = values, where the values may read any of the registers.
  Stmt assign(const TileShape& shape, const Registers& registers, const Exprs& values) {
    if (values.size() == 1) return store_all(registers, shape.slot(), values);
    const Registers held = make_registers(shape, values);
    return ir::seq({store_all(held, shape.slot(), values),
                    store_all(registers, shape.slot(), load_all(held, shape.slot()))});
  }

  /// The bounds of an inner axis, within the current chunk.
  [[nodiscard]] std::pair<Expr, Expr> bounds_of(const Axis& axis) const {
    const auto chunk = context_.box.find(axis.var);
    if (chunk == context_.box.end()) return {axis.begin, axis.end};
    return {ir::max(axis.begin, chunk->second.first), ir::min(axis.end, chunk->second.last + 1)};
  }

  /// A float sum that may be long is added up in blocks, and the blocks in float64.
  void plan_blocks() {
    if (stage_.kind != StageKind::Reduce || stage_.reducer.kind != ReducerKind::Sum ||
        !state_[0]->type.is_float()) {
      return;
    }
    const double block = lanes_are_inner_ ? 256 : 512;
    const double longest_unblocked = lanes_are_inner_ ? 512 : 2048;
    std::vector<double> lengths;
    double chain = 1;
    for (const Axis& axis : inner_) {
      const auto [begin, end] = bounds_of(axis);
      const int64_t length = facts_.upper_bound(spatial_.at_point(end - begin));
      const bool is_vector = lanes_are_inner_ && &axis == &inner_.back();
      lengths.push_back(std::max(
          static_cast<double>(length) / (is_vector ? static_cast<double>(step()) : 1), 1.0));
      chain *= lengths.back();
    }
    if (chain <= longest_unblocked) return;
    blocked_axis_ = inner_.size() - 1;
    double inside = 1;
    while (inside * lengths[blocked_axis_] <= block) inside *= lengths[blocked_axis_--];
    block_ = static_cast<int64_t>(block / inside);
    if (lanes_are_inner_ && blocked_axis_ + 1 == inner_.size()) block_ *= step();
    total_ = make_registers(wide_, {ir::real(ir::kFloat64, 0)});
    steps_.push_back(reset(total_));
  }

  /// `inside` says which points of the tile are in the ranges of the loops so far.
  Stmt inner_loops(size_t depth, const Expr& inside) {
    if (depth == inner_.size()) return fold_step(spatial_, inside);
    const Axis& axis = inner_[depth];
    const auto [begin, end] = bounds_of(axis);
    if (!spatial_.varies(begin) && !spatial_.varies(end)) {
      return blocks(depth, spatial_.at_point(begin), spatial_.at_point(end), inside);
    }
    // Only the ends of the range, where some points have not begun or are done, need a guard.
    arith::Box moving = spatial_.box();
    std::erase_if(moving, [&](const auto& entry) { return !spatial_.varies(entry.first); });
    const auto over_tile = [&](const Expr& e) {
      const auto [first, last] = arith::range_of(e, moving);
      return arith::Range{spatial_.at_point(first), spatial_.at_point(last)};
    };
    const arith::Range begins = over_tile(begin);
    const arith::Range ends = over_tile(end);
    const Expr in_range = ir::logical_and(ir::le(begin, axis.var), ir::lt(axis.var, end));
    const Expr guarded = ir::logical_and(inside, in_range);
    if (!ir::is_const(inside, 1)) return blocks(depth, begins.first, ends.last, guarded);
    return ir::seq({blocks(depth, begins.first, ir::min(begins.last, ends.last), guarded),
                    blocks(depth, begins.last, ends.first, inside),
                    blocks(depth, ir::max(begins.last, ends.first), ends.last, guarded)});
  }

  Stmt blocks(size_t depth, Expr begin, Expr end, const Expr& inside) {
    begin = facts_(begin);
    end = facts_(end);
    if (facts_.proves(ir::le(end, begin))) return nullptr;
    if (total_.empty() || depth != blocked_axis_) return axis_loop(depth, begin, end, inside);
    const Expr block = ir::var(inner_[depth].var->name + ".block");
    const Expr count = facts_(ir::ceil_div(end - begin, block_));
    facts_.bind(block, ir::index(0), count);
    const Expr first = facts_(begin + block * block_);
    const Expr slot = wide_.slot();
    const Stmt flush =
        store_all(total_, slot, combine(load_all(total_, slot), load_all(state_, slot)));
    return ir::loop(
        block, ir::index(0), count, LoopKind::Serial,
        ir::seq({axis_loop(depth, first, facts_(first + ir::min(ir::index(block_), end - first)),
                           inside),
                 wide_.each_lane(flush), reset(state_)}));
  }

  /// AMX takes 16 words at a time, and vectors take the rest.
  Stmt axis_loop(size_t depth, const Expr& begin, const Expr& end, const Expr& inside) {
    constexpr int kWords = ir::TileInstruction::kSide;
    if (tile_.instruction.empty() || depth + 1 < inner_.size() || !ir::is_const(inside, 1) ||
        (spatial_.has_idle_lanes() && !is_padded(spatial_))) {
      return vector_loop(depth, begin, end, inside);
    }
    const Expr steps = facts_(ir::floor_div(ir::max(end - begin, ir::index(0)), kWords));
    const auto product = amx_product(context_, spatial_, begin, steps);
    if (!product || ir::is_const(steps, 0)) return vector_loop(depth, begin, end, inside);
    const Expr sum =
        ir::load(state_[0], {spatial_.slot()}) + ir::load(product->sums->buffer, {spatial_.slot()});
    const Stmt add = spatial_.each_lane(store_all(state_, spatial_.slot(), {sum}));
    const Expr rest = facts_(begin + steps * kWords);
    return ir::seq(
        {ir::allocate(product->sums->buffer, ir::seq({product->statement(), add})),
         facts_.proves(ir::le(end, rest)) ? nullptr : vector_loop(depth, rest, end, inside)});
  }

  Stmt vector_loop(size_t depth, const Expr& begin, const Expr& end, const Expr& inside) {
    constexpr int64_t kMaxUnrolledSteps = 64;
    const Expr& var = inner_[depth].var;
    const bool is_last = depth + 1 == inner_.size();
    const auto prefetches = [&](const TileShape& shape) {
      return ir::is_const(inside, 1) ? emit_prefetches(context_, shape, stage_.terms, var, end)
                                     : nullptr;
    };
    if (is_last && lanes_are_inner_) {
      return cover(var->name, arith::Range::from(begin, end), step(), Tail::Masked, tile_.lanes,
                   facts_, [&](const Piece& piece) {
                     TileShape shape = spatial_;
                     shape.set_vector(var, piece, tile_.lanes, tile_.vectors);
                     return ir::seq({prefetches(shape), fold_step(shape, inside)});
                   });
    }
    facts_.bind(var, begin, end);
    const int64_t length = ir::as_int(begin) && ir::as_int(end) ? end->integer - begin->integer : 0;
    const bool unroll = std::ssize(inner_) - static_cast<int64_t>(depth) <= tile_.unrolled_inner &&
                        length > 0 && length <= kMaxUnrolledSteps / unrolled_steps_;
    const int64_t outer_steps = unrolled_steps_;
    if (unroll) unrolled_steps_ *= length;
    const Stmt body = ir::seq(
        {is_last && !unroll ? prefetches(spatial_) : nullptr, inner_loops(depth + 1, inside)});
    unrolled_steps_ = outer_steps;
    if (is_last && !unroll && tile_.steps > 1 && ir::is_const(inside, 1))
      return in_turns(var, begin, end, body);
    return ir::loop(var, begin, end, unroll ? LoopKind::Unrolled : LoopKind::Serial, body);
  }

  /// A loop that takes several steps in each turn, and then those that are left one by one.
  Stmt in_turns(const Expr& var, const Expr& begin, const Expr& end, const Stmt& body) {
    const auto at = [&](const Expr& position) {
      ir::Rewriter rename(nullptr, {{var, position}});
      return ir::map_exprs(body, std::ref(rename));
    };
    const Expr turns = facts_(ir::floor_div(ir::max(end - begin, ir::index(0)), tile_.steps));
    const Expr turn = ir::var(var->name + ".turn");
    const Expr step = ir::var(var->name + ".step");
    const Stmt steps = ir::loop(step, ir::index(0), ir::index(tile_.steps), LoopKind::Unrolled,
                                at(begin + turn * tile_.steps + step));
    const Expr rest = facts_(begin + turns * tile_.steps);
    const Stmt hints = lanes_are_inner_
                           ? nullptr
                           : emit_block_prefetches(context_, spatial_, begin + turn * tile_.steps);
    return ir::seq({ir::loop(turn, ir::index(0), turns, LoopKind::Serial, ir::seq({hints, steps})),
                    facts_.proves(ir::le(end, rest))
                        ? nullptr
                        : ir::loop(var, rest, end, LoopKind::Serial, body)});
  }

  /// Whether idle lanes may compute too, because all that they would load is a panel's padding.
  bool is_padded(const TileShape& shape) const {
    if (lanes_are_inner_ || stage_.kind != StageKind::Reduce || !shape.has_idle_lanes())
      return false;
    // An extern might refuse the padding.
    if (graph::extern_called_by(stage_)) return false;
    const Expr& axis = stage_.axes[tile_.vector_axis].var;
    if (arith::residues(shape.box().at(axis).first, tile_.lanes) != std::set<int64_t>{0})
      return false;
    bool padded = true;
    ir::visit(stage_.terms, [&](const Expr& e) {
      padded &= e.op() != Op::Guard && e.op() != Op::Check;
      if (e.op() != Op::Load || !ir::contains(e, axis)) return padded;
      const int64_t width = ir::as_int(e->buffer->shape.back()).value_or(1);
      padded &= width % tile_.lanes == 0 && e->args.back() == ir::floor_mod(axis, width) &&
                std::all_of(e->args.begin(), e->args.end() - 1, [&](const Expr& subscript) {
                  return subscript == ir::floor_div(axis, width) || !ir::contains(subscript, axis);
                });
      return padded;
    });
    return padded;
  }

  Stmt fold_step(const TileShape& shape, const Expr& inside) {
    const Exprs terms = shape.at_point(stage_.terms);
    Stmt step;
    if (stage_.kind == StageKind::Update) {
      const Exprs place = shape.at_point(stage_.indices);
      step = ir::store(stage_.outputs[0], place,
                       combine({ir::load(stage_.outputs[0], place)}, terms)[0]);
    } else {
      step = assign(shape, state_, combine(load_all(state_, shape.slot()), terms));
    }
    if (stage_.kind == StageKind::Scan)
      step = ir::seq({step, write_results(load_all(state_, shape.slot()))});
    step = ir::branch(shape.at_point(inside), step);
    return is_padded(shape) && !inside->has_load ? shape.each_lane(step) : shape.each_point(step);
  }

  /// Folds each row's vectors into one, and then its lanes, halving their number at each step.
  void combine_lanes() {
    const Expr& axis = inner_.back().var;
    TileShape shape = wide_;
    for (int64_t vectors = tile_.vectors, lanes = tile_.lanes; lanes > 1;) {
      TileShape fewer = spatial_;
      const int64_t kept = ceil_div(vectors, 2);
      fewer.set_vector(axis, {ir::index(0), tile_.lanes, ir::index(tile_.lanes)}, tile_.lanes,
                       kept);
      const Registers next = make_registers(fewer, stage_.reducer.state);
      const auto at = [&](int64_t vector, const Expr& lane) {
        return load_all(state_, shape.slot(ir::index(vector), lane));
      };
      const Expr& lane = fewer.lane();
      if (vectors == 1) lanes /= 2;
      for (int64_t v = 0; v < kept; ++v) {
        Exprs values = at(v, lane);
        if (vectors == 1) {
          values = combine(values, at(0, ir::binary(Op::BitXor, lane, ir::index(lanes))));
        } else if (v + kept < vectors) {
          values = combine(values, at(v + kept, lane));
        }
        steps_.push_back(fewer.each_lane(store_all(next, fewer.slot(ir::index(v), lane), values)));
      }
      state_ = next;
      shape = fewer;
      vectors = kept;
    }
    const Exprs first_lane = load_all(state_, shape.slot(ir::index(0), ir::index(0)));
    state_ = make_registers(spatial_, stage_.reducer.state);
    steps_.push_back(spatial_.each_lane(store_all(state_, spatial_.slot(), first_lane)));
  }

  Stmt write_results(Exprs state) const {
    for (size_t i = 0; i < state.size(); ++i)
      state[i] = ir::cast(stage_.reducer.state[i].type(), state[i]);
    const Exprs results =
        ir::substitute(spatial_.at_point(stage_.results), ir::pair_up(stage_.reducer.state, state));
    ir::Stmts stores;
    for (size_t i = 0; i < results.size(); ++i) {
      stores.push_back(
          ir::store(stage_.outputs[i], spatial_.at_point(stage_.written_indices()), results[i]));
    }
    return ir::seq(stores);
  }

  /// Joins the earlier chunks, and then either leaves the state for the next or writes the results.
  void finish() {
    const Chunk& chunk = context_.chunk;
    const Expr slot = spatial_.slot();
    if (chunk.partial.empty()) {
      steps_.push_back(spatial_.each_point(write_results(load_all(state_, slot))));
      return;
    }
    const Exprs place = spatial_.at_point(graph::vars_of(stage_.axes));
    Exprs earlier;
    for (const Storage& storage : chunk.partial) earlier.push_back(storage.load(place));
    const Registers joined = make_registers(spatial_, earlier);
    const Exprs own = load_all(state_, slot);
    steps_.push_back(spatial_.each_lane(store_all(joined, slot, own)));
    steps_.push_back(
        ir::branch(ir::logical_not(chunk.is_first),
                   spatial_.each_point(store_all(joined, slot, combine(earlier, own)))));

    const Exprs state = load_all(joined, slot);
    ir::Stmts saves;
    for (size_t i = 0; i < state.size(); ++i)
      saves.push_back(chunk.partial[i].store(place, state[i]));
    const bool saving_finishes =
        chunk.partial[0].buffer == stage_.outputs[0] && stage_.results == stage_.reducer.state;
    steps_.push_back(ir::branch(saving_finishes ? ir::boolean(false) : chunk.is_last,
                                spatial_.each_point(write_results(state)),
                                spatial_.each_point(ir::seq(saves))));
  }

  const TileContext& context_;
  const graph::Stage& stage_;
  const RegisterTile& tile_;
  arith::Simplifier& facts_;
  const TileShape& spatial_;
  TileShape wide_;           ///< Of the accumulators: `spatial_`, with any inner vector axis.
  std::vector<Axis> inner_;  ///< In loop order.
  bool lanes_are_inner_ = false;

  Registers state_;
  Registers total_;  ///< Of the finished blocks, if the sum is blocked.
  size_t blocked_axis_ = 0;
  int64_t block_ = 0;
  int64_t unrolled_steps_ = 1;
  ir::Stmts steps_;
  std::vector<ir::Buffer> scratch_;
};

}  // namespace

Stmt emit_fold_tile(const TileContext& context, const TileShape& shape) {
  return FoldTile(context, shape).emit();
}

}  // namespace einforge::plan
