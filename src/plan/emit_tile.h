#pragma once

#include "arith/range.h"
#include "arith/simplify.h"
#include "graph/graph.h"
#include "ir/stmt.h"
#include "plan/plan.h"

namespace einforge::plan {

/// A buffer that holds a tensor from `origin` on; no origin means all of it.
struct Storage {
  ir::Buffer buffer;
  ir::Exprs origin;

  [[nodiscard]] ir::Exprs locate(ir::Exprs indices) const {
    for (size_t d = 0; d < origin.size(); ++d) indices[d] = indices[d] - origin[d];
    return indices;
  }
  [[nodiscard]] ir::Expr load(const ir::Exprs& indices) const {
    return ir::load(buffer, locate(indices));
  }
  [[nodiscard]] ir::Stmt store(const ir::Exprs& indices, const ir::Expr& value) const {
    return ir::store(buffer, locate(indices), value);
  }
};

/// Where a reduction stands when tile loops have cut its inner axes into chunks.
struct Chunk {
  ir::Expr is_first = ir::boolean(true);
  ir::Expr is_last = ir::boolean(true);
  ir::ExprMap to_next;           ///< By axis: how far on the next tile is likely to start.
  std::vector<Storage> partial;  ///< The reducer's state between chunks. Empty if there is one.
};

/// The loops that cover `box` with the nest's register tiles. `box` has every one of Stage::axes,
/// and those inner axes that are chunked.
ir::Stmt emit_register_tiles(const graph::Graph& graph, const graph::Stage& stage, const Nest& nest,
                             const arith::Box& box, const Chunk& chunk, arith::Simplifier& facts);

}  // namespace einforge::plan
