#pragma once

// Reductions whose operands are reused across a tile: matrix products, convolutions, min-plus.

#include <optional>
#include <vector>

#include "ir/instructions.h"
#include "plan/gpu/launch.h"

namespace einforge::plan::gpu {

/// A part of the terms that all the columns of a row share, or all the rows of a column.
struct Operand {
  ir::Expr value;
  bool of_rows = false;
};

/// The fold of `terms` over `depth`, for each row and column.
struct Product {
  Run rows, columns, depth;
  graph::Reducer reducer;
  ir::Exprs terms;
  std::vector<Operand> operands;  ///< Those of the rows first. The terms use no axis outside them.

  /// None if some load moves along both the rows and the columns.
  static std::optional<Product> of(Run rows, Run columns, Run depth, graph::Reducer reducer,
                                   ir::Exprs terms);

  /// Whether it sums the products of two operands, so that zeros in both add nothing.
  [[nodiscard]] bool is_dot() const;
  [[nodiscard]] bool suits(const ir::MatrixInstruction& instruction) const;
};

/// Positions in Stage::all_axes(). Any other axis is one of the batch.
struct ProductAxes {
  std::vector<int> rows, columns, depth;

  /// The grouping that makes a Product of `stage`, if any does.
  static std::optional<ProductAxes> find(const graph::Graph& graph, const graph::Stage& stage);
  /// Throws a PlanError unless the group's tiles sort the axes of a reduction that may be
  /// reordered.
  static ProductAxes of(const graph::Stage& stage, const Nest& group);

  [[nodiscard]] Run batch(const graph::Stage& stage) const;
  [[nodiscard]] std::optional<Product> product(const graph::Stage& stage) const;
  /// Whether the range of the depth is the same for all of a tile.
  [[nodiscard]] bool has_even_depth(const graph::Stage& stage) const;
};

/// The sizes of a Form::Product.
struct Tiling {
  int64_t rows = 1, columns = 1, depth = 1;  ///< Of a block.
  int64_t part_rows = 1, part_columns = 1;   ///< Of a thread or, with an instruction, of a warp.
  int buffers = 0;  ///< With none, each thread reads its operands where they are.
  const ir::MatrixInstruction* instruction = nullptr;

  /// Throws a PlanError if the device lacks the instruction.
  static Tiling of(const Nest& group, const device::Profile& profile);
  [[nodiscard]] Nest nest(const std::string& stage, const ProductAxes& axes) const;

  [[nodiscard]] bool is_grouped() const {
    return instruction != nullptr && instruction->is_grouped;
  }
  /// Along x lie the threads that share a row.
  [[nodiscard]] std::array<int64_t, 3> threads() const;
};

}  // namespace einforge::plan::gpu
