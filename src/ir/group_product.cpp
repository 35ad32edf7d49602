#include "ir/group_product.h"

#include "ir/intrinsics.h"
#include "ir/threads.h"

namespace einforge::ir {

Expr GroupProduct::position(Type type, bool is_depth_last, const Expr& w, const Expr& d) {
  const int64_t length = kLineBytes / type.bytes();
  const Expr& line = is_depth_last ? w : d;
  const Expr order = floor_mod(line, 8) * (16 / type.bytes());
  if (is_depth_last) return w * length + binary(Op::BitXor, d, order);
  // Square panels, one after another.
  return (floor_div(w, length) * length + d) * length +
         binary(Op::BitXor, floor_mod(w, length), order);
}

GroupProduct GroupProduct::of(const Expr& call) {
  const auto factor = [&](size_t at) {
    return Factor{call[at]->buffer, type_named(call[at + 2]->name).value(), call[at + 1],
                  call[at + 3]->integer != 0};
  };
  return {call[0]->buffer, call[1], factor(2), factor(6), call[10]->integer, call[11]};
}

Stmt GroupProduct::statement() const {
  return ir::statement(Evaluate{intrinsic(
      Intrinsic::GroupProduct, kInt32,
      {data(sums), offset, data(rows.tile), rows.offset, string(to_string(rows.type)),
       boolean(rows.is_depth_last), data(columns.tile), columns.offset,
       string(to_string(columns.type)), boolean(columns.is_depth_last), index(width), thread})});
}

Stmt GroupProduct::expand() const {
  const Expr i = var("sum");
  const Expr d = var("depth");
  const Expr lane = floor_mod(thread, kWarpSize);
  const Expr row =
      floor_div(thread, kWarpSize) * 16 + floor_div(floor_mod(i, 4), 2) * 8 + floor_div(lane, 4);
  const Expr column = floor_div(i, 4) * 8 + floor_mod(lane, 4) * 2 + floor_mod(i, 2);
  const auto value = [&](const Factor& factor, const Expr& w) {
    const Expr place = factor.offset + position(factor.type, factor.is_depth_last, w, d);
    return cast(sums->type, load(factor.tile, {place}));
  };
  const Stmt add = store(sums, {offset + i},
                         load(sums, {offset + i}) + value(rows, row) * value(columns, column));
  return loop(i, index(0), index(width / 2), LoopKind::Serial,
              loop(d, index(0), index(kLineBytes / rows.type.bytes()), LoopKind::Serial, add));
}

}  // namespace einforge::ir
