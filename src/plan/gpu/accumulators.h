#pragma once

// A block's tile of a Product, spread over its threads' registers.

#include <vector>

#include "plan/gpu/staging.h"

namespace einforge::plan::gpu {

class Accumulators {
 public:
  /// Vectors of a thread's columns are up to `lanes` long, where no instruction decides that.
  Accumulators(Launch& launch, const std::string& name, const Product& product,
               const Tiling& tiling, int lanes = 4);

  /// One of a thread's elements. Its column in the tile is `vector * lanes() + lane`.
  struct Element {
    ir::Expr i;  ///< Which of the thread's rows.
    ir::Expr row, vector, lane;
    ir::Expr slot;  ///< In state().
  };

  [[nodiscard]] const Tuples& state() const { return state_; }
  [[nodiscard]] int lanes() const { return lanes_; }
  [[nodiscard]] int64_t rows_held() const { return rows_held_; }
  [[nodiscard]] ir::Expr row(const ir::Expr& i) const;
  [[nodiscard]] ir::Expr column(const Element& element) const {
    return element.vector * lanes_ + element.lane;
  }

  /// With loops of these kinds over the lanes of a vector, and over the vectors.
  [[nodiscard]] ir::Stmt each(const std::function<ir::Stmt(const Element&)>& body,
                              ir::LoopKind lanes = ir::LoopKind::Vectorized,
                              ir::LoopKind vectors = ir::LoopKind::Unrolled) const;
  [[nodiscard]] ir::Stmt clear() const;
  /// Folds in the tiles in `slot`, which follow the operands. Only `depth_left` of their depth
  /// count.
  [[nodiscard]] ir::Stmt multiply(const std::vector<const SharedTiles*>& tiles,
                                  const ir::Expr& slot, const ir::Expr& depth_left);
  /// Whether another tile's elements, in the order of their slots, are fragments of the rows.
  [[nodiscard]] bool takes_held_rows() const;
  /// As multiply(), with such elements in place of a tile of the rows.
  [[nodiscard]] ir::Stmt multiply_held(const ir::Buffer& rows, const SharedTiles& columns);
  /// Waits until at most the latest `left` multiplications are under way. Null unless they are
  /// asynchronous.
  [[nodiscard]] ir::Stmt wait(int left) const;

 private:
  [[nodiscard]] ir::Expr vector(const ir::Expr& j) const;
  [[nodiscard]] ir::Expr slot(const ir::Expr& i, const ir::Expr& j, const ir::Expr& lane) const;
  /// The warps that issue one instruction together, and the number of this thread's team.
  [[nodiscard]] int64_t team_warps() const;
  [[nodiscard]] ir::Expr team() const;
  [[nodiscard]] ir::Expr team_row() const;
  /// The first row and column of this warp's part.
  [[nodiscard]] ir::Expr warp_row() const;
  [[nodiscard]] ir::Expr warp_column() const;

  ir::Stmt multiply_in_threads(const std::vector<const SharedTiles*>& tiles, const ir::Expr& slot,
                               const ir::Expr& depth_left);
  /// With `held_rows`, tiles[0] is null.
  ir::Stmt multiply_in_warps(const std::vector<const SharedTiles*>& tiles, const ir::Expr& slot,
                             const ir::Buffer& held_rows = nullptr);
  [[nodiscard]] ir::Stmt multiply_in_groups(const std::vector<const SharedTiles*>& tiles,
                                            const ir::Expr& slot) const;
  /// The fragments of 16 rows or columns from `w`, for one step of the instruction from `d`.
  [[nodiscard]] ir::Stmt load_fragments(const SharedTiles& tiles, bool of_rows,
                                        const ir::Expr& slot, const ir::Expr& w, const ir::Expr& d,
                                        const ir::Buffer& into, const ir::Expr& offset) const;

  Launch& launch_;
  std::string name_;
  const Product& product_;
  Tiling tiling_;
  const ir::MatrixInstruction* instruction_;
  int lanes_ = 1;
  int64_t row_run_ = 1;  ///< How many of a thread's rows come from one vector, or one instruction.
  int64_t rows_held_ = 1, vectors_held_ = 1;
  Tuples state_;
};

}  // namespace einforge::plan::gpu
