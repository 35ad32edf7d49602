// One register tile of a reduction that has a shortcut: store that, and fold only if it failed.

#include "plan/cases.h"
#include "plan/tile_body.h"

namespace einforge::plan {

using ir::Expr;
using ir::Stmt;

Stmt emit_shortcut_tile(const TileContext& context, const TileShape& shape) {
  const graph::Stage& stage = context.stage;
  const int lanes = context.registers.lanes;
  const Expr value = shape.at_point(shortcut_of(stage));
  const Expr stored = ir::load(stage.outputs[0], stage.written_indices());

  std::vector<ir::Buffer> scratch;
  const auto make_vector = [&](const char* name) {
    return scratch.emplace_back(ir::make_buffer(stage.name() + name, value.type(),
                                                {ir::index(lanes)}, ir::Scope::Register));
  };
  const Expr lane = lanes == 1 ? ir::index(0) : ir::var("lane");
  const auto fill = [&](const ir::Buffer& vector, const Expr& with) {
    Stmt store = ir::store(vector, {lane}, with);
    if (lanes == 1) return store;
    return ir::loop(lane, ir::index(0), ir::index(lanes), ir::LoopKind::Vectorized, store);
  };

  // The tile's total is finite only if each of its values is.
  const ir::Buffer held = make_vector(".value");
  ir::Buffer total = make_vector(".total");
  const ir::Exprs own{shape.lane()};
  ir::Stmts steps{
      fill(held, ir::real(value.type(), 0)), fill(total, ir::real(value.type(), 0)),
      shape.each_point(
          ir::seq({ir::store(held, own, value),
                   ir::store(stage.outputs[0], shape.at_point(stored->args), ir::load(held, own)),
                   ir::store(total, own, ir::load(total, own) + ir::load(held, own))}))};
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const ir::Buffer fewer = make_vector(".total");
    const Expr other = ir::binary(ir::Op::BitXor, lane, ir::index(distance));
    steps.push_back(fill(fewer, ir::load(total, {lane}) + ir::load(total, {other})));
    total = fewer;
  }

  graph::Stage mending = stage;
  mending.results = {unless_finite(stored, stage.reducer.state[0])};
  const TileContext rare{context.graph, mending,       context.registers,
                         context.box,   context.chunk, context.facts};
  steps.push_back(ir::branch(ir::logical_not(is_finite(ir::load(total, {ir::index(0)}))),
                             emit_fold_tile(rare, shape)));
  Stmt body = ir::seq(steps);
  for (const ir::Buffer& buffer : scratch) body = ir::allocate(buffer, body);
  return body;
}

}  // namespace einforge::plan
