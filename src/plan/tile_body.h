#pragma once

// The straight-line work of one register tile, for each kind of stage.

#include "plan/emit_tile.h"
#include "plan/tile_shape.h"

namespace einforge::plan {

struct TileContext {
  const graph::Graph& graph;
  const graph::Stage& stage;
  const RegisterTile& registers;
  const arith::Box& box;  ///< Of the enclosing tile loops.
  const Chunk& chunk;
  arith::Simplifier& facts;
};

ir::Stmt emit_map_tile(const TileContext& context, const TileShape& shape);

/// For a Reduce, a Scan or an Update.
ir::Stmt emit_fold_tile(const TileContext& context, const TileShape& shape);

/// For a Reduce that has a shortcut (plan/cases.h), is in one chunk, and has no inner lanes.
ir::Stmt emit_shortcut_tile(const TileContext& context, const TileShape& shape);

/// Prefetches what the tile will load once `axis` has gone on by RegisterTile::prefetch_bytes.
/// `limit` is the end of that axis.
ir::Stmt emit_prefetches(const TileContext& context, const TileShape& shape,
                         const ir::Exprs& values, const ir::Expr& axis, const ir::Expr& limit);

/// For RegisterTile::prefetches_block, in the turn that starts at `position` of the last inner
/// axis.
ir::Stmt emit_block_prefetches(const TileContext& context, const TileShape& shape,
                               const ir::Expr& position);

/// For RegisterTile::prefetches_results.
ir::Stmt emit_result_prefetches(const TileContext& context, const TileShape& shape);

}  // namespace einforge::plan
