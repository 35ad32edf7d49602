#pragma once

#include "harness.h"

namespace einforge::codegen {

/// c = a b for one register tile of `rows` by `vectors`, with b packed and the depth a scalar.
/// Each task takes the next rows of a and c.
inline ir::Function product_tile(int rows, int vectors, const Machine& machine) {
  using ir::Expr;
  using ir::index;
  const int lanes = machine.vector_bytes / 4;
  const int64_t columns = int64_t{vectors} * lanes;
  const ir::Buffer a = flat_buffer(ir::kFloat32);
  const ir::Buffer b = flat_buffer(ir::kFloat32);
  const ir::Buffer c = flat_buffer(ir::kFloat32);
  const ir::Buffer sums = ir::make_buffer("sums", ir::kFloat32.with_lanes(lanes),
                                          {index(int64_t{rows} * vectors)}, ir::Scope::Register);
  const Expr depth = ir::var("depth");
  const Expr k = ir::var("k");
  const auto body = [&](const Expr& task) {
    ir::Stmts clear;
    ir::Stmts add;
    ir::Stmts write;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const Expr slot = index((row * vectors) + vector);
        const Expr sum = ir::load(sums, {slot});
        const Expr left = ir::load(a, {(task * depth + k) * rows + row});
        const Expr right = ir::load(b, {lanes_from(k * columns + (vector * lanes), lanes)});
        const Expr place = (task * rows + row) * columns + (vector * lanes);
        clear.push_back(ir::store(sums, {slot}, ir::real(sums->type, 0)));
        add.push_back(ir::store(sums, {slot}, sum + left * right));
        write.push_back(ir::store(c, {lanes_from(place, lanes)}, sum));
      }
    }
    const ir::Stmt reduce = ir::loop(k, index(0), depth, ir::LoopKind::Serial, ir::seq(add));
    return ir::allocate(sums, ir::seq({ir::seq(clear), reduce, ir::seq(write)}));
  };
  return for_each_task({a, b, c}, {depth}, body, machine);
}

}  // namespace einforge::codegen
