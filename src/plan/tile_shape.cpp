#include "plan/tile_shape.h"

#include <algorithm>

#include "ir/traverse.h"
#include "support/integer.h"

namespace einforge::plan {

using ir::Expr;
using ir::LoopKind;
using ir::Stmt;

void TileShape::add_row(const Expr& axis, const Piece& piece) {
  box_[axis] = piece.range();
  point_[axis] = piece.first;
  if (piece.capacity == 1) return;
  rows_.push_back({ir::var(axis->name + ".row"), piece.capacity});
  point_[axis] = piece.first + rows_.back().var;
  varying_.push_back(axis);
}

void TileShape::set_vector(const Expr& axis, const Piece& piece, int lanes, int64_t vectors) {
  vector_ = ir::var(axis->name + ".vector");
  lane_ = ir::var(axis->name + ".lane");
  along_ = piece;
  lanes_ = lanes;
  vectors_ = vectors;
  box_[axis] = piece.range();
  point_[axis] = piece.first + vector_ * lanes + lane_;
  varying_.push_back(axis);
}

Expr TileShape::at_point(const Expr& e) const { return ir::substitute(e, point_); }
ir::Exprs TileShape::at_point(const ir::Exprs& list) const { return ir::substitute(list, point_); }
bool TileShape::varies(const Expr& e) const { return ir::contains_any(e, varying_); }

Stmt TileShape::each_row(Stmt body) const {
  for (size_t i = rows_.size(); i-- > 0;) {
    body =
        ir::loop(rows_[i].var, ir::index(0), ir::index(rows_[i].count), LoopKind::Unrolled, body);
  }
  return body;
}

Stmt TileShape::each_lane(const Stmt& body) const {
  if (lanes_ == 1) return each_row(body);
  const Stmt lanes = ir::loop(lane_, ir::index(0), ir::index(lanes_), LoopKind::Vectorized, body);
  return each_row(ir::loop(vector_, ir::index(0), ir::index(ceil_div(along_.capacity, lanes_)),
                           LoopKind::Unrolled, lanes));
}

Stmt TileShape::each_point(const Stmt& body) const {
  if (!has_idle_lanes()) return each_lane(body);
  return each_lane(ir::branch(ir::lt(vector_ * lanes_ + lane_, along_.active), body));
}

Stmt TileShape::prefetch(const ir::Buffer& buffer, const ir::Exprs& subscripts,
                         int64_t period) const {
  const ir::Exprs place = at_point(subscripts);
  TileShape distinct = *this;
  std::erase_if(distinct.rows_, [&](const Row& row) {
    return std::ranges::none_of(place, [&](const Expr& e) { return ir::contains(e, row.var); });
  });
  Stmt body = ir::prefetch(buffer, place);
  if (lanes_ > 1) {
    body = ir::branch(ir::eq(ir::floor_mod(vector_, period), ir::index(0)),
                      ir::loop(lane_, ir::index(0), ir::index(1), LoopKind::Unrolled, body));
    body = ir::loop(vector_, ir::index(0), ir::index(ceil_div(along_.capacity, lanes_)),
                    LoopKind::Unrolled, body);
  }
  return distinct.each_row(body);
}

bool TileShape::has_idle_lanes() const {
  return lanes_ > 1 && !ir::is_const(along_.active, round_up(along_.capacity, lanes_));
}

ir::Buffer TileShape::make_registers(const std::string& name, ir::Type type) const {
  int64_t count = vectors_ * lanes_;
  for (const Row& row : rows_) count *= row.count;
  return ir::make_buffer(name, type, {ir::index(count)}, ir::Scope::Register);
}

Expr TileShape::slot(const Expr& vector, const Expr& lane) const {
  Expr row_number = ir::index(0);
  for (const Row& row : rows_) row_number = row_number * row.count + row.var;
  return (row_number * vectors_ + vector) * lanes_ + lane;
}

}  // namespace einforge::plan
