#pragma once

// The tiles of an operand in shared memory, and how a block gets them there.

#include "plan/gpu/product.h"

namespace einforge::plan::gpu {

/// Tiles of `width` rows or columns by `depth`. They are swizzled, so that neither the threads that
/// write one nor those that read it meet in a bank.
class SharedTiles {
 public:
  /// Those who write do so `lanes` elements at a time, `along_depth` or else across it.
  SharedTiles(Launch& launch, const std::string& name, ir::Type type, const Tiling& tiling,
              int64_t width, bool along_depth, int lanes);

  [[nodiscard]] const ir::Buffer& buffer() const { return buffer_; }
  /// Whether neighbours in depth are neighbours in memory, and not those in width.
  [[nodiscard]] bool is_depth_last() const { return is_depth_last_; }
  /// Where an element of the tile in `slot` is. Runs of 16 bytes, or of 4 elements, stay together.
  [[nodiscard]] ir::Expr position(const ir::Expr& slot, const ir::Expr& w, const ir::Expr& d) const;
  [[nodiscard]] ir::Expr load(const ir::Expr& slot, const ir::Expr& w, const ir::Expr& d) const {
    return ir::load(buffer_, {position(slot, w, d)});
  }

 private:
  ir::Buffer buffer_;
  bool is_depth_last_ = false;
  bool is_for_groups_;
  int64_t lines_, line_;
  /// Each `step_` lines, the units of a line take the next of `ways_` orders.
  int64_t unit_ = 1, ways_ = 1, step_ = 1;
};

/// Copies an operand's tiles, with zeros beyond the ends of the axes.
class Stager {
 public:
  /// `context` gives the values of the axes that are in neither the width nor the depth.
  Stager(Launch& launch, const graph::Graph& graph, const Product& product, const Operand& operand,
         const ir::ExprMap& context, const Tiling& tiling);

  [[nodiscard]] const SharedTiles& tiles() const { return tiles_; }
  /// Whether fetch() starts copies that have to be committed and waited for, and put() does
  /// nothing.
  [[nodiscard]] bool is_async() const { return !held_; }

  /// Reads the tile with these numbers in width and depth. It may write to `slot` already.
  [[nodiscard]] ir::Stmt fetch(const ir::Expr& w_tile, const ir::Expr& d_tile,
                               const ir::Expr& slot) const;
  [[nodiscard]] ir::Stmt put(const ir::Expr& slot) const;

 private:
  /// How neighbouring threads read.
  struct Direction {
    bool along_depth;
    int lanes;
  };
  /// One thread's vector in a tile: its first element.
  struct Piece {
    ir::Expr turn, w, d;
  };

  static Direction direction_of(const graph::Graph& graph, const Run& width, const Run& depth,
                                const ir::Expr& value, std::array<int64_t, 2> tile,
                                int vector_bytes);
  [[nodiscard]] int64_t turns() const;
  [[nodiscard]] ir::Stmt each_piece(const std::function<ir::Stmt(const Piece&)>& body) const;
  [[nodiscard]] ir::Expr value_at(const ir::Expr& w, const ir::Expr& d, const ir::Expr& lane) const;
  /// Null unless the vector there is one aligned run of a tensor, or zeros.
  [[nodiscard]] ir::Stmt copy_async(const ir::Expr& w, const ir::Expr& d,
                                    const ir::Expr& position) const;

  const Launch& launch_;
  Run width_, depth_;
  ir::Expr value_;
  ir::ExprMap context_;
  std::array<int64_t, 2> tile_;  ///< Its width and depth.
  Direction direction_;
  SharedTiles tiles_;
  ir::Buffer held_;
};

/// Null unless any of them is asynchronous.
ir::Stmt commit_copies(const std::vector<Stager>& stagers);
ir::Stmt wait_for_copies(const std::vector<Stager>& stagers, int groups_left);

}  // namespace einforge::plan::gpu
