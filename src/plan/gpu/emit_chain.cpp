#include <algorithm>
#include <cmath>
#include <optional>

#include "ir/rewrite.h"
#include "ir/threads.h"
#include "plan/gpu/accumulators.h"
#include "plan/gpu/chain.h"
#include "plan/gpu/forms.h"
#include "plan/gpu/rows.h"
#include "plan/rewrite.h"
#include "plan/softmax.h"
#include "support/integer.h"

namespace einforge::plan::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Stmt;
using Element = Accumulators::Element;

template <class Value>
Value present(std::optional<Value> value, const Nest& group) {
  if (!value)
    throw PlanError(
        fmt::format("the stages of '{}' are no chain of two products in such tiles", group.stage));
  return *std::move(value);
}

std::vector<const graph::Stage*> members_of(const Emission& emission, const Nest& group) {
  std::vector<const graph::Stage*> members;
  for (const Nest& member : group.levels[1].attached)
    members.push_back(&emission.placement.of(member));
  return members;
}

std::vector<const SharedTiles*> tiles_of(const std::vector<Stager>& stagers) {
  std::vector<const SharedTiles*> tiles;
  for (const Stager& stager : stagers) tiles.push_back(&stager.tiles());
  return tiles;
}

/// Over (first, end) of all rows' ranges together, and (first, end) of what they have in common.
graph::Reducer hull_reducer() {
  graph::Reducer hull{graph::ReducerKind::Tuple};
  for (const auto kind : {graph::ReducerKind::Min, graph::ReducerKind::Max, graph::ReducerKind::Max,
                          graph::ReducerKind::Min}) {
    const graph::Reducer part = graph::make_reducer(kind, ir::kInt32);
    hull.state.push_back(part.state[0]);
    hull.next.push_back(part.next[0]);
    hull.combine.push_back(part.combine[0]);
    hull.identity.push_back(part.identity[0]);
  }
  return hull;
}

class ChainEmitter {
 public:
  ChainEmitter(const Emission& emission, const Nest& group)
      : root_(emission.placement.of(group)),
        axes_(ProductAxes::of(root_, group)),
        chain_(
            present(Chain::of(emission.graph, root_, axes_, members_of(emission, group)), group)),
        tiling_(Tiling::of(group, emission.profile)),
        first_tiling_(present(chain_.first_tiling(tiling_), group)),
        launch_(group.stage, emission.profile, tiling_.threads()),
        scores_(launch_, "scores", chain_.first, first_tiling_),
        totals_(launch_, root_.name(), chain_.second, tiling_) {
    const Expr down = ir::var("down");
    const Expr across = ir::var("across");
    std::vector<graph::Axis> tiles = axes_.batch(root_).axes();
    tiles.insert(
        tiles.end(),
        {{down, ir::index(0), ir::ceil_div(chain_.second.rows.count(), tiling_.rows)},
         {across, ir::index(0), ir::ceil_div(chain_.second.columns.count(), tiling_.columns)}});
    const Run blocks(tiles);
    blocks_ = blocks.count();
    context_ = blocks.at(launch_.block(), 1, zero_);
    row_tile_ = context_.at(down);
    column_tile_ = context_.at(across);
    for (const Operand& operand : chain_.first.operands)
      first_.emplace_back(launch_, emission.graph, chain_.first, operand, context_, first_tiling_);
    second_.emplace_back(launch_, emission.graph, chain_.second, chain_.second.operands[1],
                         context_, tiling_);
    if (totals_.takes_held_rows()) {
      held_weights_ =
          launch_.local("weights", chain_.left.type(), scores_.state().parts[0]->shape[0]->integer);
    }
    // The product needs them there, unless it takes them from registers and has no ragged tiles.
    if (!held_weights_ || chain_.is_ragged) {
      weights_.emplace(launch_, "weights", chain_.left.type(), tiling_, tiling_.rows, true,
                       scores_.lanes());
    }
    for (const Chain::Statistic& statistic : chain_.statistics) {
      states_.push_back(
          launch_.local(statistic.name + ".total", statistic.reducer.state, rows_held()));
      values_.push_back(launch_.local(statistic.name, statistic.values, rows_held()));
    }
  }

  Stmt emit() {
    ir::Stmts steps{chain_.is_ragged ? find_ranges() : nullptr, stage_first(true, row_tile_),
                    totals_.clear()};
    int last = chain_.second_pass;
    for (const Chain::Statistic& statistic : chain_.statistics)
      last = std::max(last, statistic.pass);
    for (int pass = 0; pass <= last; ++pass) steps.push_back(run_pass(pass));
    steps.push_back(store());
    return launch_.finish(blocks_, ir::substitute(ir::seq(steps), context_));
  }

 private:
  [[nodiscard]] int rows_held() const { return static_cast<int>(totals_.rows_held()); }
  [[nodiscard]] Expr row(const Expr& i) const { return row_tile_ * tiling_.rows + totals_.row(i); }
  [[nodiscard]] Expr has_row(const Expr& i) const {
    return chain_.second.rows.holds(row(i), 1, zero_);
  }
  [[nodiscard]] Stmt each_row(const BodyOf& body) const { return unrolled("i", rows_held(), body); }

  /// The row's axes and statistics.
  [[nodiscard]] ir::ExprMap in_row(const Expr& i) const {
    ir::ExprMap known = chain_.second.rows.at(row(i), 1, zero_);
    for (size_t k = 0; k < values_.size(); ++k)
      known = merged(known, ir::pair_up(chain_.statistics[k].values, values_[k].at(i)));
    return known;
  }

  /// A loaded number tells the lowering nothing of its size, unless it is clamped.
  [[nodiscard]] Expr clamped(const Expr& position) const {
    return ir::max(ir::min(ir::cast(ir::kIndex, position), chain_.positions), zero_);
  }

  Stmt find_ranges() {
    const graph::Reducer hull = hull_reducer();
    ranges_ = launch_.local("range", {hull.state[0], hull.state[1]}, rows_held());
    hull_ = launch_.local("hull", hull.state, 1);
    const Stmt gather = each_row([&](const Expr& i) {
      Exprs ends = ir::substitute({chain_.position.begin, chain_.position.end}, in_row(i));
      for (Expr& end : ends) end = ir::cast(ir::kInt32, clamped(end));
      const Exprs own = ranges_.at(i);
      return ir::branch(has_row(i),
                        ir::seq({ranges_.set(i, ends),
                                 hull_.set(zero_, combined(hull, hull_.at(zero_),
                                                           {own[0], own[1], own[0], own[1]}))}),
                        ranges_.set(i, Exprs(2, ir::constant(ir::kInt32, 0))));
    });
    return ir::seq({hull_.set(zero_, hull.identity), gather,
                    reduce_across({launch_.id(0), launch_.id(1), launch_.id(2)}, hull, hull_, 1)});
  }

  /// Whether row `i` has the position with this number.
  [[nodiscard]] Expr has_position(const Expr& i, const Expr& number) const {
    if (!chain_.is_ragged)
      return ir::logical_and(has_row(i), chain_.first.columns.holds(number, 1, zero_));
    const Expr narrow = ir::cast(ir::kInt32, number);
    return ir::logical_and(ir::le(ranges_.at(i)[0], narrow), ir::lt(narrow, ranges_.at(i)[1]));
  }

  /// Whether all rows have all the positions of a tile. It is the same for the whole block.
  [[nodiscard]] Expr is_whole(const Expr& tile) const {
    const Expr first = tile * tiling_.depth;
    if (!chain_.is_ragged) return ir::le(first + tiling_.depth, chain_.first.columns.count());
    const Exprs hull = hull_.at(zero_);
    return ir::logical_and(ir::le(clamped(hull[2]), first),
                           ir::le(first + tiling_.depth, clamped(hull[3])));
  }

  [[nodiscard]] Stmt stage_first(bool of_rows, const Expr& tile) const {
    ir::Stmts steps;
    for (size_t k = 0; k < first_.size(); ++k) {
      if (chain_.first.operands[k].of_rows == of_rows)
        steps.insert(steps.end(), {first_[k].fetch(tile, zero_, zero_), first_[k].put(zero_)});
    }
    return ir::seq({ir::seq(steps), commit_copies(first_)});
  }

  /// `body` gets the values of everything at the score, and `otherwise` is for those outside the
  /// range. Most tiles have none of those, and without a branch for each score their work overlaps.
  [[nodiscard]] Stmt each_score(
      const Expr& tile, const std::function<Stmt(const Element&, const ir::ExprMap&)>& body,
      const std::function<Stmt(const Element&)>& otherwise = nullptr) const {
    const auto version = [&](bool has_all) {
      return scores_.each(
          [&](const Element& element) {
            const Expr number = tile * tiling_.depth + scores_.column(element);
            ir::ExprMap known =
                merged(in_row(element.i), chain_.first.columns.at(number, 1, zero_));
            const Expr score = ir::substitute(
                chain_.first_result, merged(known, ir::pair_up(chain_.first.reducer.state,
                                                               scores_.state().at(element.slot))));
            known[chain_.score] = score;
            if (has_all) return body(element, known);
            return ir::branch(has_position(element.i, number), body(element, known),
                              otherwise ? otherwise(element) : nullptr);
          },
          ir::LoopKind::Unrolled);
    };
    const Expr has_rows = ir::le((row_tile_ + 1) * tiling_.rows, chain_.second.rows.count());
    return ir::branch(ir::logical_and(has_rows, is_whole(tile)), version(true), version(false));
  }

  [[nodiscard]] Stmt share(const Element& element, const Expr& weight) const {
    return ir::store(weights_->buffer(),
                     {weights_->position(zero_, element.row, scores_.column(element))}, weight);
  }

  [[nodiscard]] Stmt fold(size_t k, const Expr& i, const Exprs& terms) const {
    return states_[k].set(i, combined(chain_.statistics[k].reducer, states_[k].at(i), terms));
  }

  /// The new maximum of each row, and the sums so far in its scale.
  Stmt raise_maximum(const Expr& tile) {
    const Chain::Statistic& maximum = chain_.statistics[0];
    const ir::Buffer scales = launch_.local("scale", chain_.weight.type(), rows_held());
    const auto rescale = [&](const Tuples& sums, const Expr& slot, const Expr& i) {
      return sums.set(slot, {sums.at(slot)[0] * ir::load(scales, {i})});
    };
    return ir::seq({each_score(tile,
                               [&](const Element& element, const ir::ExprMap& known) {
                                 return fold(0, element.i, ir::substitute(maximum.terms, known));
                               }),
                    reduce_across({launch_.id(0)}, maximum.reducer, states_[0], rows_held()),
                    each_row([&](const Expr& i) {
                      ir::Stmts steps{ir::store(scales, {i},
                                                weight_against(chain_.weight, values_[0].at(i)[0],
                                                               states_[0].at(i)[0])),
                                      values_[0].set(i, states_[0].at(i))};
                      for (size_t k = 1; k < states_.size(); ++k)
                        steps.push_back(rescale(states_[k], i, i));
                      return ir::seq(steps);
                    }),
                    totals_.each([&](const Element& element) {
                      return rescale(totals_.state(), element.slot, element.i);
                    })});
  }

  Stmt weigh(int pass, const Expr& tile) {
    const bool is_online = static_cast<bool>(chain_.weight);
    const auto so_far = [&](const Exprs& values) {
      if (!is_online) return values;
      const Chain::Statistic& maximum = chain_.statistics[0];
      return ir::substitute(
          values,
          {{chain_.weight, weight_against(chain_.weight, maximum.terms[0], maximum.values[0])}});
    };
    const auto put = [&](const Element& element, const Expr& weight) -> Stmt {
      if (pass != chain_.second_pass) return nullptr;
      return held_weights_ ? ir::store(held_weights_, {element.slot}, weight)
                           : share(element, weight);
    };
    return ir::seq(
        {is_online ? raise_maximum(tile) : nullptr,
         each_score(
             tile,
             [&](const Element& element, const ir::ExprMap& known) {
               ir::Stmts steps;
               for (size_t k = is_online ? 1 : 0; k < states_.size(); ++k) {
                 if (chain_.statistics[k].pass == pass)
                   steps.push_back(fold(k, element.i,
                                        ir::substitute(so_far(chain_.statistics[k].terms), known)));
               }
               steps.push_back(put(element, ir::substitute(so_far({chain_.left})[0], known)));
               return ir::seq(steps);
             },
             [&](const Element& element) {
               return put(element, ir::constant(chain_.left.type(), 0));
             })});
  }

  /// Leaves in the result whether the second product's tile of columns has an infinity or a NaN.
  Stmt find_infinities(const Tuples& found) const {
    const SharedTiles& right = second_[0].tiles();
    const int64_t count = right.buffer()->shape[0]->integer;
    const graph::Reducer any = graph::make_reducer(graph::ReducerKind::Max, ir::kInt32);
    const Stmt scan =
        repeat("turn", ir::index(ceil_div(count, launch_.threads())), ir::LoopKind::Serial,
               [&](const Expr& turn) {
                 const Expr place =
                     ir::min(turn * launch_.threads() + launch_.thread(), ir::index(count - 1));
                 Expr value = ir::load(right.buffer(), {place});
                 if (value.type() != ir::kFloat64) value = ir::cast(ir::kFloat32, value);
                 const Expr is_finite =
                     ir::lt(ir::math(ir::MathFn::Abs, {value}), ir::real(value.type(), INFINITY));
                 return ir::branch(ir::logical_not(is_finite),
                                   found.set(zero_, {ir::constant(ir::kInt32, 1)}));
               });
    return ir::seq({found.set(zero_, {ir::constant(ir::kInt32, 0)}), scan,
                    reduce_across({launch_.id(0), launch_.id(1), launch_.id(2)}, any, found, 1)});
  }

  /// Where ranges end within a tile, a zero weight will do only if the other factor is finite.
  Stmt multiply_second(const Expr& tile) {
    const Product& second = chain_.second;
    const Expr first = tile * tiling_.depth;
    const SharedTiles& right = second_[0].tiles();
    Stmt whole = held_weights_
                     ? totals_.multiply_held(held_weights_, right)
                     : totals_.multiply({&*weights_, &right}, zero_, second.depth.count() - first);
    if (!chain_.is_ragged) return whole;
    Stmt masked = repeat("k", ir::index(tiling_.depth), ir::LoopKind::Serial, [&](const Expr& k) {
      return totals_.each(
          [&](const Element& element) {
            const Exprs terms = ir::substitute(
                second.terms,
                {{second.operands[0].value, weights_->load(zero_, element.row, k)},
                 {second.operands[1].value, right.load(zero_, totals_.column(element), k)}});
            const Tuples& state = totals_.state();
            return ir::branch(
                has_position(element.i, first + k),
                state.set(element.slot, combined(second.reducer, state.at(element.slot), terms)));
          },
          ir::LoopKind::Unrolled);
    });
    if (tiling_.instruction == nullptr) return ir::branch(is_whole(tile), whole, masked);
    if (held_weights_) {
      const Stmt spill = scores_.each(
          [&](const Element& element) {
            return share(element, ir::load(held_weights_, {element.slot}));
          },
          ir::LoopKind::Unrolled);
      masked = ir::seq({spill, ir::barrier(), masked});
    }
    const Expr no = ir::constant(ir::kInt32, 0);
    const Tuples found = launch_.local("infinite", Exprs{no}, 1);
    return ir::seq({ir::branch(is_whole(tile), found.set(zero_, {no}), find_infinities(found)),
                    ir::branch(ir::eq(found.at(zero_)[0], no), whole, masked)});
  }

  /// Each product's operand arrives while the other is computed.
  Stmt run_pass(int pass) {
    const bool has_second = pass == chain_.second_pass;
    const Expr begin =
        chain_.is_ragged ? ir::floor_div(clamped(hull_.at(zero_)[0]), tiling_.depth) : zero_;
    const Expr end =
        ir::ceil_div(chain_.is_ragged ? clamped(hull_.at(zero_)[1]) : chain_.first.columns.count(),
                     tiling_.depth);
    const Expr tile = ir::var("tile");
    const Stmt step = ir::seq(
        {wait_for_copies(first_, 0), ir::barrier(),
         has_second ? ir::seq({second_[0].fetch(column_tile_, tile, zero_), second_[0].put(zero_),
                               commit_copies(second_)})
                    : nullptr,
         scores_.clear(), scores_.multiply(tiles_of(first_), zero_, chain_.first.depth.count()),
         weigh(pass, tile), has_second ? wait_for_copies(second_, 0) : nullptr, ir::barrier(),
         ir::branch(ir::lt(tile + 1, end), stage_first(false, tile + 1)),
         has_second ? multiply_second(tile) : nullptr});

    ir::Stmts before;
    ir::Stmts after;
    for (size_t k = 0; k < states_.size(); ++k) {
      const Chain::Statistic& statistic = chain_.statistics[k];
      if (statistic.pass != pass) continue;
      before.push_back(
          each_row([&](const Expr& i) { return states_[k].set(i, statistic.reducer.identity); }));
      if (chain_.weight && k == 0) {
        before.push_back(
            each_row([&](const Expr& i) { return values_[0].set(i, statistic.reducer.identity); }));
        continue;
      }
      after.push_back(reduce_across({launch_.id(0)}, statistic.reducer, states_[k], rows_held()));
      after.push_back(each_row([&](const Expr& i) {
        const ir::ExprMap known =
            merged(in_row(i), ir::pair_up(statistic.reducer.state, states_[k].at(i)));
        return ir::branch(has_row(i), values_[k].set(i, ir::substitute(statistic.results, known)));
      }));
    }
    return ir::seq({ir::seq(before), ir::branch(ir::lt(begin, end), stage_first(false, begin)),
                    ir::loop(tile, begin, end, ir::LoopKind::Serial, step), ir::seq(after)});
  }

  [[nodiscard]] Stmt store() const {
    const Run& columns = chain_.second.columns;
    // Without a single tile, nothing has waited for the rows' operand.
    return ir::seq(
        {wait_for_copies(first_, 0), totals_.each([&](const Element& element) {
           const Expr vector = column_tile_ * (tiling_.columns / totals_.lanes()) + element.vector;
           const ir::ExprMap known =
               merged(merged(in_row(element.i), columns.at(vector, totals_.lanes(), element.lane)),
                      ir::pair_up(root_.reducer.state, totals_.state().at(element.slot)));
           return ir::branch(ir::logical_and(has_row(element.i),
                                             columns.holds(vector, totals_.lanes(), element.lane)),
                             store_outputs(root_, ir::substitute(root_.written_indices(), known),
                                           ir::substitute(chain_.results, known)));
         })});
  }

  const Expr zero_ = ir::index(0);
  const graph::Stage& root_;
  ProductAxes axes_;
  Chain chain_;
  Tiling tiling_, first_tiling_;
  Launch launch_;
  Accumulators scores_, totals_;
  std::optional<SharedTiles> weights_;
  ir::Buffer held_weights_;
  std::vector<Stager> first_, second_;
  std::vector<Tuples> states_, values_;  ///< Follow the statistics.
  Tuples ranges_, hull_;
  ir::ExprMap context_;
  Expr blocks_, row_tile_, column_tile_;
};

}  // namespace

Stmt emit_chain(const Emission& emission, const Nest& group) {
  return ChainEmitter(emission, group).emit();
}

}  // namespace einforge::plan::gpu
