#pragma once

// GGUF's quantised weights, repacked so that a vector holds one word of each of several rows.

#include <cstdint>
#include <optional>
#include <string_view>

#include "einforge/tensor.h"

namespace einforge::ops::gguf {

inline constexpr int kBlock = 32;  ///< Values that share a scale, and an activation's too.

/// A value is scale * (code - offset) + minimum. The K formats have eight blocks in a superblock,
/// whose scale and minimum each block multiplies by small integers.
struct Format {
  std::string_view name;
  int bits, offset;
  bool has_minimum;
  int blocks;  ///< In a superblock.
  int bytes;   ///< Of a superblock.

  /// Q6_K has a factor for each half of a block.
  [[nodiscard]] bool is_halved() const { return blocks > 1 && !has_minimum; }
};

/// In any case of letters. Refuses an unknown name.
const Format& format_named(std::string_view name);

/// Rows lie in panels of `lanes`, and zeros fill the last.
///
/// A block is eight groups of four codes, and each byte of a word belongs to one code of a group.
/// With 8 bits, word g is group g. Otherwise words 0 to 3 have the low four bits, of the groups 0
/// to 3 in their low nibbles. Bit g of each byte of word 4 is a fifth bit; or words 4 and 5 have
/// two more bits each for four groups.
struct Packed {
  Tensor words;   ///< int32[panels, blocks, bits, lanes]
  Tensor scales;  ///< float16[panels, superblocks, 1 or 2, lanes]: then the minimum.
  std::optional<Tensor> factors;  ///< int8[panels, blocks, 2, lanes]
};

/// `rows` is dense uint8 on the CPU, with whole superblocks in each row.
Packed pack(const Format& format, const DLTensor& rows, int lanes);

}  // namespace einforge::ops::gguf
