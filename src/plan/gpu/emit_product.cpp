#include <algorithm>
#include <numeric>

#include "ir/intrinsics.h"
#include "ir/rewrite.h"
#include "ir/threads.h"
#include "plan/gpu/accumulators.h"
#include "plan/gpu/forms.h"
#include "plan/gpu/rows.h"
#include "plan/rewrite.h"

namespace einforge::plan::gpu {
namespace {

using ir::Expr;
using ir::Stmt;
using Element = Accumulators::Element;

Product checked_product(const graph::Stage& stage, const ProductAxes& axes) {
  std::optional<Product> product = axes.product(stage);
  if (!product || !axes.has_even_depth(stage))
    throw PlanError(fmt::format("the tiles of '{}' do not share its operands", stage.name()));
  return *std::move(product);
}

class ProductEmitter {
 public:
  ProductEmitter(const Emission& emission, const Nest& group)
      : graph_(emission.graph),
        stage_(emission.placement.of(group)),
        axes_(ProductAxes::of(stage_, group)),
        product_(checked_product(stage_, axes_)),
        tiling_(Tiling::of(group, emission.profile)),
        launch_(group.stage, emission.profile, tiling_.threads()) {
    // Blocks that run at the same time cover a patch that is nearly square, and so share operands
    // in the cache.
    const Expr down = ir::ceil_div(product_.rows.count(), tiling_.rows);
    const int64_t patch = std::gcd<int64_t>(ir::as_int(down).value_or(1), 8);
    const Expr band = ir::var("band");
    const Expr across = ir::var("across");
    const Expr within = ir::var("within");
    std::vector<graph::Axis> tiles = axes_.batch(stage_).axes();
    tiles.insert(tiles.end(),
                 {{band, ir::index(0), ir::floor_div(down, patch)},
                  {across, ir::index(0), ir::ceil_div(product_.columns.count(), tiling_.columns)},
                  {within, ir::index(0), ir::index(patch)}});
    const Run blocks(tiles);
    blocks_ = blocks.count();
    context_ = blocks.at(launch_.block(), 1, ir::index(0));
    row_tile_ = context_.at(band) * patch + context_.at(within);
    column_tile_ = context_.at(across);
  }

  Stmt emit() {
    const Stmt body = tiling_.buffers > 0 ? through_shared_memory() : in_place();
    return launch_.finish(blocks_, ir::substitute(body, context_));
  }

 private:
  [[nodiscard]] Expr row_of(const Element& element) const {
    return row_tile_ * tiling_.rows + element.row;
  }
  [[nodiscard]] Expr vector_of(int lanes, const Element& element) const {
    return column_tile_ * (tiling_.columns / lanes) + element.vector;
  }

  /// With `is_whole`, the column is known to exist.
  [[nodiscard]] Stmt store(const Element& element, int lanes, const Tuples& totals,
                           bool is_whole) const {
    const Expr zero = ir::index(0);
    const Expr vector = vector_of(lanes, element);
    const ir::ExprMap point = merged(product_.rows.at(row_of(element), 1, zero),
                                     product_.columns.at(vector, lanes, element.lane));
    const Expr inside = ir::logical_and(
        product_.rows.holds(row_of(element), 1, zero),
        is_whole ? ir::boolean(true) : product_.columns.holds(vector, lanes, element.lane));
    const ir::ExprMap all =
        merged(point, ir::pair_up(stage_.reducer.state, totals.at(element.slot)));
    return ir::branch(inside, store_outputs(stage_, ir::substitute(stage_.written_indices(), point),
                                            ir::substitute(stage_.results, all)));
  }

  /// While one tile is multiplied, the next are on their way. Groups multiply while their
  /// threads go on, so with enough buffers the last tile is still in use too.
  Stmt through_shared_memory() {
    Accumulators totals(launch_, stage_.name(), product_, tiling_);
    std::vector<Stager> stagers;
    for (const Operand& operand : product_.operands)
      stagers.emplace_back(launch_, graph_, product_, operand, context_, tiling_);
    std::vector<const SharedTiles*> tiles;
    for (const Stager& stager : stagers) tiles.push_back(&stager.tiles());
    const Expr steps = ir::ceil_div(product_.depth.count(), tiling_.depth);
    const auto slot_of = [&](const Expr& step) { return ir::floor_mod(step, tiling_.buffers); };
    const auto fetch = [&](const Expr& step) {
      ir::Stmts parts;
      for (size_t k = 0; k < stagers.size(); ++k)
        parts.push_back(stagers[k].fetch(product_.operands[k].of_rows ? row_tile_ : column_tile_,
                                         step, slot_of(step)));
      return ir::seq({ir::branch(ir::lt(step, steps), ir::seq(parts)), commit_copies(stagers)});
    };
    const auto put = [&](const Expr& step) {
      ir::Stmts parts;
      for (const Stager& stager : stagers) parts.push_back(stager.put(slot_of(step)));
      return ir::branch(ir::lt(step, steps), ir::seq(parts));
    };
    const int behind = tiling_.is_grouped() && tiling_.buffers > 2 ? 1 : 0;
    const int ahead = tiling_.buffers - 1 - behind;
    const Stmt start = unrolled(
        "step", ahead, [&](const Expr& step) { return ir::seq({fetch(step), put(step)}); });
    const Stmt loop = repeat("step", steps, ir::LoopKind::Serial, [&](const Expr& step) {
      const Stmt multiply =
          totals.multiply(tiles, slot_of(step), product_.depth.count() - step * tiling_.depth);
      if (tiling_.is_grouped()) {
        return ir::seq({wait_for_copies(stagers, ahead - 1),
                        evaluate(ir::Intrinsic::PublishShared, {}), ir::barrier(), multiply,
                        fetch(step + ahead), put(step + ahead), totals.wait(behind)});
      }
      if (ahead == 0)
        return ir::seq({fetch(step), put(step), wait_for_copies(stagers, 0), ir::barrier(),
                        multiply, ir::barrier()});
      return ir::seq({wait_for_copies(stagers, ahead - 1), ir::barrier(), fetch(step + ahead),
                      multiply, put(step + ahead)});
    });
    return ir::seq(
        {totals.clear(), start, loop, totals.wait(0), totals.each([&](const Element& element) {
           return store(element, totals.lanes(), totals.state(), false);
         })});
  }

  /// For a CPU, whose caches do the staging. Beyond the ends, a thread repeats the last row or
  /// column.
  Stmt in_place() {
    const int lanes =
        std::clamp(launch_.profile().vector_bytes / stage_.reducer.state[0].type().bytes(), 1, 16);
    const auto version = [&](bool is_whole) {
      const Accumulators totals(launch_, stage_.name(), product_, tiling_, lanes);
      Stmt body = totals.each([&](const Element& element) {
        const Expr zero = ir::index(0);
        const Expr vector = vector_of(totals.lanes(), element);
        const ir::ExprMap point =
            merged(product_.rows.at(ir::min(row_of(element), product_.rows.count() - 1), 1, zero),
                   is_whole ? product_.columns.at(vector, totals.lanes(), element.lane)
                            : product_.columns.at(ir::min(vector * totals.lanes() + element.lane,
                                                          product_.columns.count() - 1),
                                                  1, zero));
        const Tuples& state = totals.state();
        return state.set(element.slot, combined(stage_.reducer, state.at(element.slot),
                                                ir::substitute(stage_.terms, point)));
      });
      const std::vector<graph::Axis>& depth = product_.depth.axes();
      for (size_t i = depth.size(); i-- > 0;)
        body = ir::loop(depth[i].var, depth[i].begin, depth[i].end, ir::LoopKind::Serial, body);
      // Out of the registers, the results need no code of their own for each row.
      const Tuples done = launch_.local(stage_.name() + ".done", stage_.reducer.state,
                                        tiling_.part_rows * tiling_.part_columns);
      return ir::fresh_copy(ir::seq(
          {totals.clear(), body, totals.each([&](const Element& element) {
             return done.set(element.slot, totals.state().at(element.slot));
           }),
           totals.each(
               [&](const Element& element) {
                 return store(element, totals.lanes(), done, is_whole);
               },
               is_whole ? ir::LoopKind::Vectorized : ir::LoopKind::Serial, ir::LoopKind::Serial)}));
    };
    const Expr& count = product_.columns.count();
    if (ir::as_int(count).value_or(1) % tiling_.columns == 0) return version(true);
    const Expr first = column_tile_ * tiling_.columns + launch_.id(0) * tiling_.part_columns;
    const Stmt whole = version(true);
    return ir::branch(ir::le(first + tiling_.part_columns, count), whole,
                      ir::branch(ir::lt(first, count), version(false)));
  }

  const graph::Graph& graph_;
  const graph::Stage& stage_;
  ProductAxes axes_;
  Product product_;
  Tiling tiling_;
  Launch launch_;
  ir::ExprMap context_;  ///< The batch's axes.
  Expr blocks_, row_tile_, column_tile_;
};

}  // namespace

Stmt emit_product(const Emission& emission, const Nest& group) {
  return ProductEmitter(emission, group).emit();
}

}  // namespace einforge::plan::gpu
