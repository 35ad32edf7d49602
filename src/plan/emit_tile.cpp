#include "plan/emit_tile.h"

#include <algorithm>

#include "graph/analysis.h"
#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/cases.h"
#include "plan/specialize.h"
#include "plan/tile_body.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using ir::Expr;
using ir::Stmt;

class TileLoops {
 public:
  TileLoops(const TileContext& context, const std::vector<int>& order)
      : context_(context), order_(order), usual_(usual_outcomes(context.graph, context.stage)) {}

  Stmt emit(size_t depth, const TileShape& outer) {
    if (depth == order_.size()) return emit_interior_and_edges(outer);
    const RegisterTile& registers = context_.registers;
    const int number = order_[depth];
    const Expr& axis = context_.stage.axes[number].var;
    const bool is_vector = number == registers.vector_axis;
    const auto row = std::ranges::find(registers.rows, number, &Tile::axis);
    int64_t step = row == registers.rows.end() ? 1 : row->size;
    Tail tail = context_.stage.kind == graph::StageKind::Map ? Tail::Singles : Tail::Halving;
    if (is_vector) {
      step = int64_t{registers.lanes} * registers.vectors;
      tail = Tail::Masked;
    }
    const PieceFn body = [&](const Piece& piece) {
      TileShape shape = outer;
      if (is_vector) {
        shape.set_vector(axis, piece, registers.lanes, ceil_div(piece.capacity, registers.lanes));
      } else {
        shape.add_row(axis, piece);
      }
      return emit(depth + 1, shape);
    };
    const auto cover_range = [&](const arith::Range& range) {
      return cover(axis->name, range, step, tail, registers.lanes, context_.facts, body);
    };
    const arith::Range& whole = context_.box.at(axis);
    const int64_t period = is_vector ? awkward_period(axis, whole) : 0;
    if (period == 0) return cover_range(whole);
    return cover(axis->name + ".period", whole, period, Tail::Singles, 1, context_.facts,
                 [&](const Piece& piece) { return cover_range(piece.range()); });
  }

 private:
  /// A divisor of `axis` that vectors would straddle, or 0. Within one period the quotient stands
  /// still and the remainder runs, so nothing has to be gathered.
  [[nodiscard]] int64_t awkward_period(const Expr& axis, const arith::Range& range) const {
    const int lanes = context_.registers.lanes;
    const auto divides = [&](int64_t period, const Expr& e) {
      return ir::is_const(context_.facts(ir::floor_mod(e, period)), 0);
    };
    for (const ir::Op op : {ir::Op::FloorMod, ir::Op::FloorDiv}) {
      for (const Expr& e : ir::collect(context_.stage.exprs(), op)) {
        const int64_t period = e[0] == axis ? ir::as_int(e[1]).value_or(0) : 0;
        if (2 * period > lanes && period > 4 && period % lanes != 0 && lanes > 1 &&
            divides(period, range.first) && divides(period, range.extent())) {
          return period;
        }
      }
    }
    return 0;
  }

  Stmt emit_interior_and_edges(const TileShape& shape) {
    if (usual_.empty()) return emit_body(context_.stage, shape);
    const Interior interior =
        interior_of(usual_, graph::with_inner_ranges(context_.stage, shape.box()), context_.facts);
    Stage unguarded = context_.stage;
    unguarded.terms = ir::substitute(unguarded.terms, interior.outcomes);
    unguarded.results = ir::substitute(unguarded.results, interior.outcomes);
    Stmt inside = emit_body(unguarded, shape);
    if (ir::is_const(interior.holds, 1)) return inside;
    return ir::branch(interior.holds, inside, emit_body(context_.stage, shape));
  }

  Stmt emit_body(Stage stage, const TileShape& shape) const {
    if (context_.registers.vector_axis >= 0) {
      const Expr lane_axis = stage.all_axes()[context_.registers.vector_axis].var;
      stage.terms = with_reciprocals(stage.terms, lane_axis);
      stage.results = with_reciprocals(stage.results, lane_axis);
    }
    const TileContext context{context_.graph, stage,          context_.registers,
                              context_.box,   context_.chunk, context_.facts};
    if (stage.kind == graph::StageKind::Map) return emit_map_tile(context, shape);
    const bool takes_shortcut = shortcut_of(stage) && context.chunk.partial.empty() &&
                                context.registers.vector_axis < std::ssize(stage.axes);
    return takes_shortcut ? emit_shortcut_tile(context, shape) : emit_fold_tile(context, shape);
  }

  const TileContext& context_;
  const std::vector<int>& order_;
  ir::ExprMap usual_;
};

/// A Map's tile while it is being built: parts of the results move into registers.
class MapTile {
 public:
  MapTile(const TileContext& context, const TileShape& shape)
      : context_(context), shape_(shape), results_(context.stage.results) {}

  Stmt emit() {
    const Stage& stage = context_.stage;
    const RegisterTile& registers = context_.registers;
    if (registers.vector_axis >= 0) {
      const graph::Axis& lane_axis = stage.axes[registers.vector_axis];
      steps_.push_back(emit_prefetches(context_, shape_, results_, lane_axis.var, lane_axis.end));
      for (const Tile& row : registers.rows)
        transpose_parts(lane_axis.var, stage.axes[row.axis].var);
    }
    // All loads come before the first store, so that rows can share them.
    // Cases are too many to wait in registers.
    const bool interleaves = can_interleave();
    const bool stores_at_once = case_axis(stage).has_value() && !interleaves;
    ir::Stmts compute;
    ir::Stmts write;
    const ir::Exprs values = shape_.at_point(results_);
    for (size_t i = 0; i < values.size(); ++i) {
      scratch_.push_back(
          shape_.make_registers(stage.outputs[i]->name + ".value", values[i].type()));
      compute.push_back(ir::store(scratch_.back(), {shape_.slot()}, values[i]));
      if (interleaves) {
        write.push_back(store_interleaved(stage.outputs[i], scratch_.back()));
        continue;
      }
      (stores_at_once ? compute : write)
          .push_back(ir::store(stage.outputs[i], shape_.at_point(stage.written_indices()),
                               ir::load(scratch_.back(), {shape_.slot()})));
    }
    steps_.push_back(shape_.each_point(ir::seq(compute)));
    steps_.push_back(interleaves ? ir::seq(write) : shape_.each_point(ir::seq(write)));
    Stmt body = ir::seq(steps_);
    for (const ir::Buffer& buffer : scratch_) body = ir::allocate(buffer, body);
    return body;
  }

 private:
  /// Whether the tile's rows are all of a short last axis, and its lanes run along the one before.
  [[nodiscard]] bool can_interleave() const {
    const RegisterTile& tile = context_.registers;
    const int last = static_cast<int>(context_.stage.axes.size()) - 1;
    if (tile.lanes < 4 || tile.rows.size() != 1 || tile.rows[0].axis != last ||
        tile.vector_axis != last - 1 || shape_.has_idle_lanes()) {
      return false;
    }
    const graph::Axis& row = context_.stage.axes[last];
    return is_interleaved(context_.stage, tile.vector_axis) &&
           context_.facts(shape_.box().at(row.var).extent()) == row.end;
  }

  /// Writes whole vectors, whose lanes are shuffled together from the rows' registers.
  [[nodiscard]] Stmt store_interleaved(const ir::Buffer& output, const ir::Buffer& values) const {
    const int lanes = context_.registers.lanes;
    const int64_t rows = *ir::as_int(context_.stage.axes.back().end);
    const Expr vector = ir::var("vector");
    const Expr lane = ir::var("lane");
    const Expr along = ir::floor_div((vector * lanes) + lane, rows);
    const Expr row = ir::floor_mod((vector * lanes) + lane, rows);
    ir::Exprs place;
    for (const graph::Axis& axis : context_.stage.axes)
      place.push_back(shape_.box().at(axis.var).first);
    place[place.size() - 2] = place[place.size() - 2] + along;
    place.back() = row;
    const Stmt store =
        ir::store(output, place, ir::load(values, {(row * shape_.vector_lanes()) + along}));
    return ir::loop(
        vector, ir::index(0), ir::index(rows * shape_.vector_lanes() / lanes),
        ir::LoopKind::Unrolled,
        ir::loop(lane, ir::index(0), ir::index(lanes), ir::LoopKind::Vectorized, store));
  }

  /// Computes parts in a tile whose lanes run along `row_axis`, and reads its registers crosswise.
  void transpose_parts(const Expr& lane_axis, const Expr& row_axis) {
    const int lanes = context_.registers.lanes;
    const arith::Range& rows = shape_.box().at(row_axis);
    const arith::Range& columns = shape_.box().at(lane_axis);
    const int64_t row_count = context_.facts.bounds(context_.facts(rows.extent())).hi;
    if (row_count < 2 || row_count > lanes || context_.registers.rows.size() > 1) return;

    const Expr active_columns = context_.facts(columns.extent());
    const int64_t column_count = round_up(context_.facts.bounds(active_columns).hi, lanes);
    TileShape turned;
    for (const auto& [axis, range] : shape_.box()) {
      if (axis != lane_axis && axis != row_axis)
        turned.add_row(axis, {range.first, 1, ir::index(1)});
    }
    turned.add_row(lane_axis, {columns.first, column_count, ir::index(column_count)});
    turned.set_vector(row_axis, {rows.first, row_count, ir::index(row_count)}, lanes, 1);
    const Expr is_active = ir::lt(lane_axis - columns.first, active_columns);
    const Expr crosswise = (lane_axis - columns.first) * lanes + (row_axis - rows.first);

    for (const Expr& part : transposed_parts(context_.graph, results_, lane_axis, row_axis)) {
      const ir::Buffer registers = turned.make_registers("turned", part.type());
      scratch_.push_back(registers);
      const Expr is_wanted = ir::logical_and(is_active, ir::le(row_axis, rows.last));
      const Expr value = ir::guard(is_wanted, part, ir::constant(part.type(), 0));
      steps_.push_back(
          turned.each_lane(ir::store(registers, {turned.slot()}, turned.at_point(value))));
      results_ = ir::substitute(results_, {{part, ir::load(registers, {crosswise})}});
    }
  }

  const TileContext& context_;
  const TileShape& shape_;
  ir::Exprs results_;
  ir::Stmts steps_;
  std::vector<ir::Buffer> scratch_;
};

}  // namespace

Stmt emit_map_tile(const TileContext& context, const TileShape& shape) {
  return MapTile(context, shape).emit();
}

Stmt emit_register_tiles(const graph::Graph& graph, const Stage& stage, const Nest& nest,
                         const arith::Box& box, const Chunk& chunk, arith::Simplifier& facts) {
  const TileContext context{graph, stage, nest.registers, box, chunk, facts};
  return TileLoops(context, nest.order).emit(0, {});
}

}  // namespace einforge::plan
