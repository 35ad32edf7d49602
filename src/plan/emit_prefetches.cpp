// The three kinds of prefetch: along a stream, of the next block of panels, and for results.

#include <algorithm>

#include "graph/analysis.h"
#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/tile_body.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using ir::Expr;
using ir::Stmt;

constexpr int kLine = 64;

int vectors_in_line(ir::Type type, const RegisterTile& registers) {
  return std::max(kLine / (type.bytes() * registers.lanes), 1);
}

/// Of the register tiles that read the same panel: which this one is, and about how many there are.
std::pair<Expr, int64_t> pass_of(const TileContext& context, const TileShape& shape,
                                 const Expr& load) {
  Expr pass = ir::index(0);
  int64_t count = 1;
  for (int i = 0; i < std::ssize(context.stage.axes); ++i) {
    const graph::Axis& axis = context.stage.axes[i];
    if (ir::contains(load, axis.var)) continue;
    const auto row = std::ranges::find(context.registers.rows, i, &Tile::axis);
    const int64_t step = row == context.registers.rows.end() ? 1 : row->size;
    const arith::Range& range = context.box.at(axis.var);
    const int64_t extent =
        std::min(context.facts.upper_bound(range.extent()), context.graph.sample(axis.end));
    const int64_t tiles = std::clamp<int64_t>(ceil_div(extent, step), 1, 1 << 10);
    pass = pass * tiles + ir::floor_div(shape.box().at(axis.var).first - range.first, step);
    count = std::min<int64_t>(count * tiles, 1 << 10);
  }
  return {pass, count};
}

}  // namespace

Stmt emit_prefetches(const TileContext& context, const TileShape& shape, const ir::Exprs& values,
                     const Expr& axis, const Expr& limit) {
  const RegisterTile& registers = context.registers;
  if (registers.prefetch_bytes == 0 || registers.vector_axis < 0) return nullptr;
  const Expr lane_axis = context.stage.all_axes()[registers.vector_axis].var;
  const bool has_guards = !ir::collect(values, ir::Op::Guard).empty();
  ir::Stmts hints;
  for (const Expr& load : ir::collect(values, ir::Op::Load)) {
    if (stride_of(context.graph, load, lane_axis) != 1 || !ir::contains(load, axis)) continue;
    int64_t step = axis == lane_axis ? 1 : int64_t{registers.lanes} * registers.vectors;
    if (reads_panels(load, lane_axis))
      step = std::max<int64_t>(stride_of(context.graph, load, axis).value_or(step), 1);
    const int64_t bytes_a_step = load.type().bytes() * step;
    Expr ahead = axis + ceil_div(registers.prefetch_bytes, bytes_a_step);
    if (std::ranges::any_of(load->args,
                            [](const Expr& e) { return e->has_load || e->has_check; })) {
      // The subscripts are really loaded, so they must stay at points that the stage visits.
      if (has_guards || axis == lane_axis || shape.varies(limit)) continue;
      ahead = ir::min(ahead, limit - 1);
    }
    const ir::Exprs subscripts = ir::substitute(load->args, {{axis, ahead}});
    hints.push_back(
        shape.prefetch(load->buffer, subscripts, vectors_in_line(load.type(), registers)));
  }
  return ir::seq(hints);
}

Stmt emit_block_prefetches(const TileContext& context, const TileShape& shape,
                           const Expr& position) {
  const graph::Stage& stage = context.stage;
  const RegisterTile& registers = context.registers;
  if (!registers.prefetches_block || registers.vector_axis < 0) return nullptr;
  // Where this tile's part of the present block starts, and its part of the next.
  ir::ExprMap here;
  ir::ExprMap next;
  Expr length = ir::index(1);
  for (const graph::Axis& axis : stage.all_axes()) {
    Expr first;
    if (const auto own = shape.box().find(axis.var); own != shape.box().end()) {
      first = own->second.first;
    } else {
      if (!graph::is_rectangular(stage, axis)) return nullptr;
      const auto chunk = context.box.find(axis.var);
      const arith::Range range =
          chunk != context.box.end() ? chunk->second : arith::Range::from(axis.begin, axis.end);
      first = range.first;
      length = length * range.extent();
    }
    const auto step = context.chunk.to_next.find(axis.var);
    here[axis.var] = first;
    next[axis.var] = step == context.chunk.to_next.end() ? first : first + step->second;
  }
  ir::ExprMap now = here;
  for (const graph::Axis& axis : stage.inner) now.erase(axis.var);
  now[stage.inner.back().var] = position;

  ir::Stmts hints;
  for (const Expr& load : ir::collect(stage.terms, ir::Op::Load)) {
    const bool is_loaded =
        std::ranges::any_of(load->args, [](const Expr& e) { return e->has_load; });
    if (is_loaded || !reads_panels(load, stage.all_axes()[registers.vector_axis].var)) continue;
    const int64_t width = ir::as_int(load->args.back()[1]).value_or(1);
    const int64_t line = std::max(kLine / load.type().bytes(), 1);
    const int64_t lines = ceil_div(width * registers.steps, line);
    const auto [pass, passes] = pass_of(context, shape, load);
    int64_t parts = std::min(passes, lines);
    while (lines % parts != 0) --parts;

    const Expr flat = ir::flat_index(load->buffer, load->args);
    const Expr done = context.facts(ir::substitute(flat, now) - ir::substitute(flat, here));
    const Expr start = ir::min(pass, ir::index(parts - 1)) * ir::floor_div(length * width, parts);
    ir::Exprs place = ir::substitute(load->args, next);
    const Expr offset = place.back() + start + ir::floor_div(done, parts);
    for (int64_t i = 0; i < lines / parts; ++i) {
      place.back() = offset + i * line;
      hints.push_back(ir::prefetch(load->buffer, place));
    }
  }
  return ir::seq(hints);
}

Stmt emit_result_prefetches(const TileContext& context, const TileShape& shape) {
  const graph::Stage& stage = context.stage;
  const RegisterTile& registers = context.registers;
  if (!registers.prefetches_results || stage.kind != graph::StageKind::Reduce ||
      registers.vector_axis < 0 || registers.vector_axis >= std::ssize(stage.axes)) {
    return nullptr;
  }
  ir::Exprs accesses = ir::collect(stage.results, ir::Op::Load);
  accesses.push_back(ir::load(stage.outputs[0], stage.written_indices()));
  ir::Stmts hints;
  for (const Expr& access : accesses) {
    const auto varies = [&](const Tile& row) {
      return ir::contains(access, stage.axes[row.axis].var);
    };
    if (std::ranges::any_of(registers.rows, varies) && !access->has_check &&
        !ir::contains_any(access, stage.reducer.state) &&
        std::ranges::none_of(access->args, [](const Expr& e) { return e->has_load; }) &&
        stride_of(context.graph, access, stage.axes[registers.vector_axis].var) == 1) {
      hints.push_back(
          shape.prefetch(access->buffer, access->args, vectors_in_line(access.type(), registers)));
    }
  }
  return ir::seq(hints);
}

}  // namespace einforge::plan
