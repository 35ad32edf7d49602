#include "plan/gpu/staging.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/group_product.h"
#include "ir/intrinsics.h"
#include "plan/access.h"
#include "support/error.h"
#include "support/integer.h"

namespace einforge::plan::gpu {
namespace {

using ir::Expr;
using ir::Op;
using ir::Stmt;

constexpr int64_t kBanks = 32;

std::string name_for(const Expr& value) {
  const ir::Exprs loads = ir::collect({value}, Op::Load);
  return loads.empty() ? "operand" : loads[0]->buffer->name;
}

}  // namespace

SharedTiles::SharedTiles(Launch& launch, const std::string& name, ir::Type type,
                         const Tiling& tiling, int64_t width, bool along_depth, int lanes)
    : buffer_(launch.shared(name + ".tile", type, tiling.buffers * width * tiling.depth)),
      is_for_groups_(tiling.is_grouped()),
      lines_(tiling.depth),
      line_(width) {
  if (const ir::MatrixInstruction* instruction = tiling.instruction) {
    // Only ldmatrix can transpose as it reads, and only 16-bit words.
    is_depth_last_ = along_depth || instruction->is_amd() || type.bits != 16;
    if (is_depth_last_) std::swap(lines_, line_);
    // Eight lines are read at once, 16 bytes of each, and the banks are eight such units wide.
    unit_ = 16 / type.bytes();
    ways_ = std::clamp<int64_t>(line_ / unit_, 1, 8);
    step_ = 8 / ways_;
  } else if (along_depth) {
    // The threads of a warp write a few columns of the same lines.
    const int64_t writers = tiling.depth / lanes;
    unit_ = std::max<int64_t>(kBanks / writers, 4);
    ways_ = std::clamp<int64_t>(std::min(width, kBanks) / unit_, 1, writers);
    step_ = lanes;
  }
}

Expr SharedTiles::position(const Expr& slot, const Expr& w, const Expr& d) const {
  if (is_for_groups_)
    return slot * (lines_ * line_) +
           ir::GroupProduct::position(buffer_->type, is_depth_last_, w, d);
  const Expr& line = is_depth_last_ ? w : d;
  const Expr order = ways_ > 1 ? ir::floor_mod(ir::floor_div(line, step_), ways_) : ir::index(0);
  return (slot * lines_ + line) * line_ +
         ir::binary(Op::BitXor, is_depth_last_ ? d : w, order * unit_);
}

Stager::Stager(Launch& launch, const graph::Graph& graph, const Product& product,
               const Operand& operand, const ir::ExprMap& context, const Tiling& tiling)
    : launch_(launch),
      width_(operand.of_rows ? product.rows : product.columns),
      depth_(product.depth),
      value_(operand.value),
      context_(context),
      tile_{operand.of_rows ? tiling.rows : tiling.columns, tiling.depth},
      direction_(direction_of(graph, width_, depth_, value_, tile_, launch.profile().vector_bytes)),
      tiles_(launch, name_for(value_), value_.type(), tiling, tile_[0], direction_.along_depth,
             direction_.lanes) {
  const auto somewhere = [&](bool along) { return ir::var("at") * (along ? direction_.lanes : 1); };
  const bool can_copy = launch.profile().has("cp.async") &&
                        direction_.along_depth == tiles_.is_depth_last() &&
                        copy_async(somewhere(!direction_.along_depth),
                                   somewhere(direction_.along_depth), ir::index(0));
  if (!can_copy)
    held_ = launch.local(name_for(value_) + ".next", value_.type(), turns() * direction_.lanes);
}

Stager::Direction Stager::direction_of(const graph::Graph& graph, const Run& width,
                                       const Run& depth, const Expr& value,
                                       std::array<int64_t, 2> tile, int vector_bytes) {
  // Lower is better: first the stride, then how soon the axis ends.
  const auto rank = [&](const Run& run) {
    const graph::Axis& last = run.axes().back();
    const int64_t stride = widest_stride(graph, {value}, last.var);
    return std::pair(stride == 0 ? INT64_MAX : stride,
                     -std::min<int64_t>(ir::as_int(last.end).value_or(kBanks), kBanks));
  };
  const bool along_depth = rank(depth) < rank(width);
  const Run& run = along_depth ? depth : width;
  int lanes = rank(run).first == 1
                  ? std::clamp<int>(std::min(vector_bytes, 16) / value.type().bytes(), 1,
                                    static_cast<int>(tile[along_depth ? 1 : 0]))
                  : 1;
  while (!run.divides(lanes)) lanes /= 2;
  return {along_depth, lanes};
}

int64_t Stager::turns() const {
  return ceil_div(tile_[0] * tile_[1] / direction_.lanes, launch_.threads());
}

Stmt Stager::each_piece(const std::function<Stmt(const Piece&)>& body) const {
  const auto [along_depth, lanes] = direction_;
  const int64_t in_line = tile_[along_depth ? 1 : 0] / lanes;
  return unrolled("turn", turns(), [&](const Expr& turn) {
    const Expr number = turn * launch_.threads() + launch_.thread();
    const Expr along = ir::floor_mod(number, in_line) * direction_.lanes;
    const Expr line = ir::floor_div(number, in_line);
    const int64_t count = tile_[0] * tile_[1] / direction_.lanes;
    const Expr exists =
        count % launch_.threads() == 0 ? ir::boolean(true) : ir::lt(number, ir::index(count));
    return ir::branch(
        exists, body(direction_.along_depth ? Piece{turn, line, along} : Piece{turn, along, line}));
  });
}

Expr Stager::value_at(const Expr& w, const Expr& d, const Expr& lane) const {
  ir::ExprMap point;
  Expr inside = ir::boolean(true);
  for (const bool is_depth : {false, true}) {
    const Run& run = is_depth ? depth_ : width_;
    const bool is_along = is_depth == direction_.along_depth;
    const int lanes = is_along ? direction_.lanes : 1;
    const Expr vector = arith::simplify(ir::floor_div(is_depth ? d : w, lanes));
    point = merged(point, run.at(vector, lanes, is_along ? lane : ir::index(0)));
    inside = ir::logical_and(inside, run.holds(vector, lanes, ir::index(0)));
  }
  // The bounds of the depth may use the context too.
  return ir::substitute(
      ir::guard(inside, ir::substitute(value_, point), ir::constant(value_.type(), 0)), context_);
}

Stmt Stager::copy_async(const Expr& w, const Expr& d, const Expr& position) const {
  const int bytes = direction_.lanes * value_.type().bytes();
  const Expr lane = ir::var("lane");
  Expr value = value_at(w, d, lane);
  Expr active = ir::boolean(true);
  for (; value.op() == Op::Guard && value[2] == ir::constant(value.type(), 0);
       value = Expr(value[1])) {
    active = value[0]->has_load ? ir::guard(active, value[0], ir::boolean(false))
                                : ir::logical_and(active, value[0]);
  }
  if (bytes < 4 || value.op() != Op::Load || value->has_check || active->has_check ||
      ir::contains(active, lane))
    return nullptr;
  const Expr source = arith::simplify_address(ir::flat_index(value->buffer, value->args));
  const Expr first = ir::substitute(source, {{lane, ir::index(0)}});
  if ((direction_.lanes > 1 && arith::stride_along(source, lane) != 1) ||
      !arith::is_multiple(first, direction_.lanes))
    return nullptr;
  return evaluate(ir::Intrinsic::CopyAsync,
                  {ir::data(tiles_.buffer()), position, ir::data(value->buffer), first,
                   ir::index(bytes), active});
}

Stmt Stager::fetch(const Expr& w_tile, const Expr& d_tile, const Expr& slot) const {
  return each_piece([&](const Piece& piece) {
    const Expr w = w_tile * tile_[0] + piece.w;
    const Expr d = d_tile * tile_[1] + piece.d;
    if (is_async()) {
      Stmt copy = copy_async(w, d, tiles_.position(slot, piece.w, piece.d));
      ensure(copy != nullptr, "each piece of a tile can be copied if any can");
      return copy;
    }
    return vectorized(direction_.lanes, [&](const Expr& lane) {
      return ir::store(held_, {piece.turn * direction_.lanes + lane}, value_at(w, d, lane));
    });
  });
}

Stmt Stager::put(const Expr& slot) const {
  if (is_async()) return nullptr;
  return each_piece([&](const Piece& piece) {
    return vectorized(direction_.lanes, [&](const Expr& lane) {
      Expr position = tiles_.position(slot, piece.w, piece.d) + lane;
      if (direction_.along_depth != tiles_.is_depth_last()) {
        position = direction_.along_depth ? tiles_.position(slot, piece.w, piece.d + lane)
                                          : tiles_.position(slot, piece.w + lane, piece.d);
      }
      return ir::store(tiles_.buffer(), {position},
                       ir::load(held_, {piece.turn * direction_.lanes + lane}));
    });
  });
}

Stmt commit_copies(const std::vector<Stager>& stagers) {
  return std::ranges::any_of(stagers, &Stager::is_async) ? evaluate(ir::Intrinsic::CommitCopies, {})
                                                         : nullptr;
}

Stmt wait_for_copies(const std::vector<Stager>& stagers, int groups_left) {
  return std::ranges::any_of(stagers, &Stager::is_async)
             ? evaluate(ir::Intrinsic::WaitCopies, {ir::index(groups_left)})
             : nullptr;
}

}  // namespace einforge::plan::gpu
