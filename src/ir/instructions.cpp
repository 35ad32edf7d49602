#include "ir/instructions.h"

#include <algorithm>
#include <array>

namespace einforge::ir {

std::span<const DotInstruction> dot_instructions() {
  static constexpr auto kTable = std::to_array<DotInstruction>({
      {"vpdpbusd", "avx512vnni", 64, kUInt8, kInt8, kInt32, 4},
      {"vpdpbusd", "avxvnni", 32, kUInt8, kInt8, kInt32, 4},
      {"sdot", "dotprod", 16, kInt8, kInt8, kInt32, 4},
      {"vpdpwssd", "avx512vnni", 64, kInt16, kInt16, kInt32, 2},
      {"vpdpwssd", "avxvnni", 32, kInt16, kInt16, kInt32, 2},
      {"vpmaddwd", "avx512bw", 64, kInt16, kInt16, kInt32, 2},
      {"vpmaddwd", "avx2", 32, kInt16, kInt16, kInt32, 2},
      {"vdpbf16ps", "avx512bf16", 64, kBFloat16, kBFloat16, kFloat32, 2},
      {"bfdot", "bf16", 16, kBFloat16, kBFloat16, kFloat32, 2},
      {"vpmaddubsw", "avx512bw", 64, kUInt8, kInt8, kInt32, 4, true},
      {"vpmaddubsw", "avx2", 32, kUInt8, kInt8, kInt32, 4, true},
  });
  return kTable;
}

std::span<const TileInstruction> tile_instructions() {
  static constexpr auto kTable = std::to_array<TileInstruction>({
      {"tdpbusd", "amx-int8", 0, true},
      {"tdpbsud", "amx-int8", 0, false},
      {"tdpbf16ps", "amx-bf16", 7, true},
  });
  return kTable;
}

const TileInstruction* find_tile_instruction(std::string_view name) {
  const auto found = std::ranges::find(tile_instructions(), name, &TileInstruction::name);
  return found == tile_instructions().end() ? nullptr : &*found;
}

std::span<const MatrixInstruction> matrix_instructions() {
  static constexpr auto kTable = std::to_array<MatrixInstruction>({
      {"mma.m16n8k16.f16", "mma.float16", 32, kFloat16, kFloat32, 16, 8, 16},
      {"mma.m16n8k16.bf16", "mma.bfloat16", 32, kBFloat16, kFloat32, 16, 8, 16},
      {"mma.m16n8k32.i8", "mma.int8", 32, kInt8, kInt32, 16, 8, 32},
      {"wgmma.f16", "wgmma", 32, kFloat16, kFloat32, 16, 8, 16, true},
      {"wgmma.bf16", "wgmma", 32, kBFloat16, kFloat32, 16, 8, 16, true},
      {"wgmma.i8", "wgmma", 32, kInt8, kInt32, 16, 8, 32, true},
      {"mfma.16x16x16.f16", "mfma.float16", 64, kFloat16, kFloat32, 16, 16, 16},
      {"mfma.16x16x16.bf16", "mfma.bfloat16", 64, kBFloat16, kFloat32, 16, 16, 16},
      {"mfma.16x16x16.i8", "mfma.int8", 64, kInt8, kInt32, 16, 16, 16},
      {"mfma.16x16x32.i8", "mfma.int8x8", 64, kInt8, kInt32, 16, 16, 32},
  });
  return kTable;
}

}  // namespace einforge::ir
