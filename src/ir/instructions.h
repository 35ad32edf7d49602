#pragma once

#include <span>
#include <string_view>

#include "ir/type.h"

namespace einforge::ir {

/// A multiply-accumulate instruction that sums `group` narrow products into each 32-bit lane.
/// Both operands are uint32 words of `group` values, the first in the lowest bits.
/// Those for bfloat16 take a subnormal operand or sum as zero, and `bfdot` rounds to odd.
struct DotInstruction {
  std::string_view name;
  std::string_view feature;  ///< What the machine must have.
  int vector_bytes;
  Type a, b, sum;
  int group;
  /// Whether each half of a lane has a 16-bit sum of its own. Only lowering makes these.
  bool is_halved = false;
};

/// The language's dot4(), which lowering fits to any machine.
inline constexpr int kByteDot = 0;

/// Best first. An Op::Dot holds a position in this table.
std::span<const DotInstruction> dot_instructions();

/// An instruction of Intel's AMX. It does the work of a dot instruction on 16 words of each of up
/// to 16 rows, and on 16 words of each of 16 columns.
struct TileInstruction {
  static constexpr int kSide = 16;

  std::string_view name;
  std::string_view feature;
  int dot;          ///< A position in dot_instructions().
  bool rows_are_a;  ///< Else the columns are that instruction's first factor.
};

std::span<const TileInstruction> tile_instructions();
/// Null for an unknown name.
const TileInstruction* find_tile_instruction(std::string_view name);

/// A product of a tile [m, k] and a tile [n, k], which the `lanes` threads of a warp compute
/// together.
struct MatrixInstruction {
  std::string_view name;
  std::string_view feature;  ///< What the device must have.
  int lanes;
  Type factor, sum;
  int m, n, k;
  /// Whether four warps do many of these at once, as an ir::GroupProduct.
  bool is_grouped = false;

  [[nodiscard]] bool is_amd() const { return lanes == 64; }
  /// NVIDIA's int8 also takes uint8, on either side.
  [[nodiscard]] bool takes(Type type) const {
    return type == factor || (!is_amd() && factor == kInt8 && type == kUInt8);
  }
};

std::span<const MatrixInstruction> matrix_instructions();

}  // namespace einforge::ir
