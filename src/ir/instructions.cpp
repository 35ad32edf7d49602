#include "ir/instructions.h"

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
  });
  return kTable;
}

}  // namespace einforge::ir
