#include "plan/gpu/accumulators.h"

#include <algorithm>
#include <numeric>

#include "ir/group_product.h"
#include "ir/intrinsics.h"
#include "plan/rewrite.h"

namespace einforge::plan::gpu {

using ir::Expr;
using ir::Stmt;

Accumulators::Accumulators(Launch& launch, const std::string& name, const Product& product,
                           const Tiling& tiling, int lanes)
    : launch_(launch),
      name_(name),
      product_(product),
      tiling_(tiling),
      instruction_(tiling.instruction) {
  if (instruction_ == nullptr) {
    lanes_ = static_cast<int>(std::gcd(tiling.part_columns, lanes));
    row_run_ = tiling.buffers > 0 ? std::gcd(tiling.part_rows, lanes) : tiling.part_rows;
    rows_held_ = tiling.part_rows;
    vectors_held_ = tiling.part_columns / lanes_;
  } else {
    require(product.suits(*instruction_), "'{}' cannot use {}", name, instruction_->name);
    // Of each instruction's result a thread holds 2 x 2 values, or with AMD's 4 x 1.
    lanes_ = instruction_->is_amd() ? 1 : 2;
    row_run_ = 4 / lanes_;
    rows_held_ = tiling.part_rows / instruction_->m * row_run_;
    vectors_held_ = tiling.part_columns / instruction_->n;
  }
  state_ =
      launch.local(name + ".total", product.reducer.state, rows_held_ * vectors_held_ * lanes_);
}

int64_t Accumulators::team_warps() const {
  return tiling_.is_grouped() ? ir::GroupProduct::kWarps : 1;
}

Expr Accumulators::team() const { return ir::floor_div(launch_.id(2), team_warps()); }

Expr Accumulators::team_row() const {
  return ir::floor_div(team(), tiling_.columns / tiling_.part_columns) *
         (team_warps() * tiling_.part_rows);
}

Expr Accumulators::warp_row() const {
  return team_row() + ir::floor_mod(launch_.id(2), team_warps()) * instruction_->m;
}

Expr Accumulators::warp_column() const {
  const int64_t across = tiling_.columns / tiling_.part_columns;
  return across > 1 ? ir::floor_mod(team(), across) * tiling_.part_columns : ir::index(0);
}

Expr Accumulators::row(const Expr& i) const {
  const Expr run = ir::floor_div(i, row_run_);
  const Expr within = ir::floor_mod(i, row_run_);
  if (instruction_ == nullptr)
    return (run * tiling_.threads()[1] + launch_.id(1)) * row_run_ + within;
  return warp_row() + run * (team_warps() * instruction_->m) +
         (instruction_->is_amd() ? launch_.id(1) * 4 + within : within * 8 + launch_.id(1));
}

Expr Accumulators::vector(const Expr& j) const {
  const int64_t across = tiling_.threads()[0];
  if (instruction_ != nullptr)
    return ir::floor_div(warp_column(), lanes_) + j * across + launch_.id(0);
  // Neighbours read neighbouring vectors, unless they take turns.
  return tiling_.buffers > 0 ? j * across + launch_.id(0) : launch_.id(0) * vectors_held_ + j;
}

Expr Accumulators::slot(const Expr& i, const Expr& j, const Expr& lane) const {
  if (instruction_ == nullptr) return (i * vectors_held_ + j) * lanes_ + lane;
  return (ir::floor_div(i, row_run_) * vectors_held_ + j) * 4 +
         ir::floor_mod(i, row_run_) * lanes_ + lane;
}

Stmt Accumulators::each(const std::function<Stmt(const Element&)>& body, ir::LoopKind lanes,
                        ir::LoopKind vectors) const {
  return repeat("i", ir::index(rows_held_), vectors, [&](const Expr& i) {
    return repeat("j", ir::index(vectors_held_), vectors, [&](const Expr& j) {
      return repeat("lane", ir::index(lanes_), lanes, [&](const Expr& lane) {
        return body({i, row(i), vector(j), lane, slot(i, j, lane)});
      });
    });
  });
}

Stmt Accumulators::clear() const {
  return each(
      [&](const Element& element) { return state_.set(element.slot, product_.reducer.identity); });
}

Stmt Accumulators::multiply(const std::vector<const SharedTiles*>& tiles, const Expr& slot,
                            const Expr& depth_left) {
  if (tiling_.is_grouped()) return multiply_in_groups(tiles, slot);
  return instruction_ != nullptr ? multiply_in_warps(tiles, slot)
                                 : multiply_in_threads(tiles, slot, depth_left);
}

bool Accumulators::takes_held_rows() const {
  return instruction_ != nullptr && !instruction_->is_amd() && instruction_->factor.is_half();
}

Stmt Accumulators::multiply_held(const ir::Buffer& rows, const SharedTiles& columns) {
  return multiply_in_warps({nullptr, &columns}, ir::index(0), rows);
}

Stmt Accumulators::wait(int left) const {
  if (!tiling_.is_grouped()) return nullptr;
  const ir::Buffer& sums = state_.parts[0];
  return evaluate(ir::Intrinsic::AwaitProducts, {ir::data(sums), sums->shape[0], ir::index(left)});
}

Stmt Accumulators::multiply_in_groups(const std::vector<const SharedTiles*>& tiles,
                                      const Expr& slot) const {
  using ir::GroupProduct;
  const ir::Buffer& sums = state_.parts[0];
  const auto factor = [&](const SharedTiles& own, int64_t width, const Expr& first) {
    return GroupProduct::Factor{own.buffer(), own.buffer()->type,
                                (slot * width + first) * tiling_.depth, own.is_depth_last()};
  };
  return ir::seq(
      {evaluate(ir::Intrinsic::OpenProducts, {ir::data(sums), sums->shape[0]}),
       unrolled("i", tiling_.part_rows / instruction_->m,
                [&](const Expr& i) {
                  return GroupProduct{
                      sums,
                      i * (vectors_held_ * 4),
                      factor(*tiles[0], tiling_.rows, team_row() + i * GroupProduct::kRows),
                      factor(*tiles[1], tiling_.columns, warp_column()),
                      tiling_.part_columns,
                      ir::floor_mod(launch_.thread(), team_warps() * instruction_->lanes)}
                      .statement();
                }),
       evaluate(ir::Intrinsic::CloseProducts, {})});
}

Stmt Accumulators::multiply_in_threads(const std::vector<const SharedTiles*>& tiles,
                                       const Expr& slot, const Expr& depth_left) {
  constexpr int64_t kMostUnrolled = 16;
  std::vector<ir::Buffer> held;
  ir::Exprs widened;
  for (const Operand& operand : product_.operands) {
    // A conversion is done once for each value that is read, and not for each use.
    const ir::Exprs casts = ir::collect(product_.terms, ir::Op::Cast);
    const auto cast = std::ranges::find_if(
        casts, [&](const Expr& e) { return e[0] == operand.value && !e.type().is_index(); });
    const bool is_only_cast =
        cast != casts.end() &&
        !ir::contains(ir::substitute(product_.terms[0], {{*cast, ir::constant(cast->type(), 1)}}),
                      operand.value) &&
        product_.terms.size() == 1;
    const Expr& value = widened.emplace_back(is_only_cast ? *cast : operand.value);
    held.push_back(launch_.local(name_ + (operand.of_rows ? ".left" : ".right"), value.type(),
                                 operand.of_rows ? rows_held_ : vectors_held_ * lanes_));
  }
  const auto step = [&](const Expr& d) {
    ir::Stmts steps;
    for (size_t k = 0; k < held.size(); ++k) {
      const bool of_rows = product_.operands[k].of_rows;
      const int64_t run = of_rows ? row_run_ : lanes_;
      steps.push_back(unrolled("j", held[k]->shape[0]->integer / run, [&](const Expr& j) {
        const Expr first = tiles[k]->position(slot, of_rows ? row(j * run) : vector(j) * run, d);
        return vectorized(static_cast<int>(run), [&](const Expr& lane) {
          return ir::store(held[k], {j * run + lane},
                           ir::cast(held[k]->type, ir::load(tiles[k]->buffer(), {first + lane})));
        });
      }));
    }
    steps.push_back(unrolled("i", rows_held_, [&](const Expr& i) {
      return unrolled("j", vectors_held_ * lanes_, [&](const Expr& j) {
        ir::ExprMap values;
        for (size_t k = 0; k < held.size(); ++k)
          values[widened[k]] = ir::load(held[k], {product_.operands[k].of_rows ? i : j});
        const Expr own = i * (vectors_held_ * lanes_) + j;
        return state_.set(own, combined(product_.reducer, state_.at(own),
                                        ir::substitute(product_.terms, values)));
      });
    }));
    return ir::branch(product_.is_dot() ? ir::boolean(true) : ir::lt(d, depth_left),
                      ir::seq(steps));
  };
  const int64_t inner = std::min(tiling_.depth, kMostUnrolled);
  return repeat(
      "part", ir::index(tiling_.depth / inner), ir::LoopKind::Serial, [&](const Expr& part) {
        return unrolled("k", inner, [&](const Expr& k) { return step(part * inner + k); });
      });
}

Stmt Accumulators::load_fragments(const SharedTiles& tiles, bool of_rows, const Expr& slot,
                                  const Expr& w, const Expr& d, const ir::Buffer& into,
                                  const Expr& offset) const {
  if (instruction_->is_amd()) {
    const int run = instruction_->k / 4;
    const Expr first = tiles.position(slot, w + launch_.id(0), d + launch_.id(1) * run);
    return vectorized(run, [&](const Expr& lane) {
      return ir::store(into, {offset + lane}, ir::load(tiles.buffer(), {first + lane}));
    });
  }
  // Eight lanes point to the lines of each of four matrices, in the order of the registers.
  const Expr lane = launch_.id(1) * 4 + launch_.id(0);
  const Expr line = ir::floor_mod(lane, 8);
  const Expr low = ir::floor_mod(ir::floor_div(lane, 8), 2);
  const Expr high = ir::floor_div(lane, 16);
  const Expr first_w = w + (of_rows ? low : high) * 8;
  const Expr first_d = d + (of_rows ? high : low) * (instruction_->k / 2);
  const Expr position = tiles.is_depth_last() ? tiles.position(slot, first_w + line, first_d)
                                              : tiles.position(slot, first_w, first_d + line);
  return evaluate(ir::Intrinsic::PtxLoadMatrix,
                  {ir::index(tiles.is_depth_last() ? 0 : 1), ir::index(4), ir::string(".b16"),
                   ir::data(into), offset, ir::data(tiles.buffer()), position});
}

Stmt Accumulators::multiply_in_warps(const std::vector<const SharedTiles*>& tiles, const Expr& slot,
                                     const ir::Buffer& held_rows) {
  const ir::MatrixInstruction& instruction = *instruction_;
  const int64_t per_16 = 16 * instruction.k / instruction.lanes;
  const int64_t steps = tiling_.depth / instruction.k;
  const ir::Buffer left = held_rows ? held_rows
                                    : launch_.local(name_ + ".left", tiles[0]->buffer()->type,
                                                    tiling_.part_rows / 16 * per_16);
  const ir::Buffer right =
      launch_.local(name_ + ".right", tiles[1]->buffer()->type, tiling_.part_columns / 16 * per_16);
  const auto product = [&](const Expr& i, const Expr& j, const Expr& k) {
    ir::Exprs operands{
        ir::string(fmt::format("m{}n{}k{}", instruction.m, instruction.n, instruction.k)),
        ir::string("row"),
        ir::string("col"),
        ir::string(ir::to_string(left->type)),
        ir::string(ir::to_string(right->type)),
        ir::string(ir::to_string(instruction.sum)),
        ir::data(left),
        (held_rows ? i * steps + k : i) * per_16,
        ir::data(right),
        j * (per_16 * instruction.n / 16),
        ir::data(state_.parts[0]),
        (i * vectors_held_ + j) * 4};
    if (instruction.is_amd()) return evaluate(ir::Intrinsic::Mfma, operands);
    operands.push_back(ir::boolean(false));
    return evaluate(ir::Intrinsic::PtxMma, operands);
  };
  return unrolled("k", steps, [&](const Expr& k) {
    const Expr d = k * instruction.k;
    return ir::seq(
        {held_rows ? nullptr
                   : unrolled("i", tiling_.part_rows / 16,
                              [&](const Expr& i) {
                                return load_fragments(*tiles[0], true, slot, warp_row() + i * 16, d,
                                                      left, i * per_16);
                              }),
         unrolled("j", tiling_.part_columns / 16,
                  [&](const Expr& j) {
                    return load_fragments(*tiles[1], false, slot, warp_column() + j * 16, d, right,
                                          j * per_16);
                  }),
         unrolled("i", tiling_.part_rows / 16, [&](const Expr& i) {
           return unrolled("j", vectors_held_, [&](const Expr& j) { return product(i, j, k); });
         })});
  });
}

}  // namespace einforge::plan::gpu
