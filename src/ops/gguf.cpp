#include "ops/gguf.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/operands.h"
#include "runtime/view.h"
#include "support/ascii.h"
#include "support/error.h"
#include "support/integer.h"

namespace einforge::ops::gguf {
namespace {

constexpr auto kFormats = std::to_array<Format>({
    {"Q8_0", 8, 128, false, 1, 34},
    {"Q4_0", 4, 8, false, 1, 18},
    {"Q4_1", 4, 0, true, 1, 20},
    {"Q5_0", 5, 16, false, 1, 22},
    {"Q5_1", 5, 0, true, 1, 24},
    {"Q4_K", 4, 0, true, 8, 144},
    {"Q5_K", 5, 0, true, 8, 176},
    {"Q6_K", 6, 32, false, 8, 210},
});

constexpr uint32_t kEachByte = 0x01010101;

struct Block {
  std::array<uint32_t, 8> groups{};  ///< A code in each byte.
  std::array<uint8_t, 2> factors{};
};

uint32_t word_at(const uint8_t* bytes, int number) {
  uint32_t word = 0;
  std::memcpy(&word, bytes + (sizeof word * number), sizeof word);
  return word;
}

/// `count` bits of each byte, from bit `first`.
uint32_t field(uint32_t word, int first, int count) {
  return (word >> first) & (((1U << count) - 1) * kEachByte);
}

/// The scale and perhaps the minimum, perhaps a fifth bit for each code, and then the rest.
Block read_plain(const Format& format, const uint8_t* bytes) {
  const uint8_t* rest = bytes + (format.has_minimum ? 4 : 2);
  const uint32_t fifths = format.bits == 5 ? word_at(rest, 0) : 0;
  if (format.bits == 5) rest += 4;
  Block block;
  for (int g = 0; g < 8; ++g) {
    block.groups[g] = format.bits == 8 ? word_at(rest, g) ^ (0x80 * kEachByte)
                                       : field(word_at(rest, g % 4), g / 4 * 4, 4);
    for (int k = 0; fifths != 0 && k < 4; ++k)
      block.groups[g] |= (fifths >> (4 * g + k) & 1) << (8 * k + 4);
  }
  return block;
}

/// The scale and the minimum, 12 bytes of 6-bit factors, perhaps 32 of fifth bits, and 128 of
/// nibbles.
Block read_with_minima(const Format& format, const uint8_t* bytes, int number) {
  const uint8_t* factors = bytes + 4;
  const uint8_t* fifths = factors + 12;
  const uint8_t* nibbles = fifths + (format.bits == 5 ? 32 : 0);
  Block block;
  for (int g = 0; g < 8; ++g) {
    block.groups[g] = field(word_at(nibbles, (number / 2 * 8) + g), number % 2 * 4, 4);
    if (format.bits == 5) block.groups[g] |= field(word_at(fifths, g), number, 1) << 4;
  }
  for (int which = 0; which < 2; ++which) {
    const uint8_t shared = factors[(4 * which) + (number % 4)];
    block.factors[which] =
        number < 4 ? shared & 63 : (factors[number + 4] >> (4 * which) & 15) | (shared >> 6 << 4);
  }
  return block;
}

/// 128 bytes of nibbles, 64 of pairs of bits, 16 factors, and the scale.
Block read_halved(const uint8_t* bytes, int number) {
  const int half = number / 4;
  const int quarter = number % 4;
  Block block{.factors = {bytes[192 + (2 * number)], bytes[193 + (2 * number)]}};
  for (int g = 0; g < 8; ++g) {
    block.groups[g] =
        field(word_at(bytes, (16 * half) + (quarter % 2 * 8) + g), quarter / 2 * 4, 4) |
        field(word_at(bytes + 128, (8 * half) + g), 2 * quarter, 2) << 4;
  }
  return block;
}

std::array<uint32_t, 8> words_of(const Block& block, int bits) {
  if (bits == 8) return block.groups;
  std::array<uint32_t, 8> words{};
  for (int g = 0; g < 8; ++g) {
    words[g % 4] |= field(block.groups[g], 0, 4) << (g / 4 * 4);
    const uint32_t high = field(block.groups[g], 4, 2);
    words[bits == 5 ? 4 : 4 + (g / 4)] |= high << (bits == 5 ? g : g % 4 * 2);
  }
  return words;
}

}  // namespace

const Format& format_named(std::string_view name) {
  const auto* found = std::ranges::find(
      kFormats, lower_case(name), [](const Format& format) { return lower_case(format.name); });
  if (found != kFormats.end()) return *found;
  fail("expected the format Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K or Q6_K, got '{:.80}'", name);
}

Packed pack(const Format& format, const DLTensor& rows, int lanes) {
  const int64_t panels = ceil_div(rows.shape[0], lanes);
  const int64_t superblocks = rows.shape[1] / format.bytes;
  const int64_t blocks = superblocks * format.blocks;
  const int64_t scales = format.has_minimum ? 2 : 1;
  const auto make = [&](DLDataType dtype, int64_t count, int64_t each) {
    return zeros(dtype, std::array<int64_t, 4>{panels, count, each, lanes});
  };
  Packed packed{make({kDLInt, 32, 1}, blocks, format.bits),
                make({kDLFloat, 16, 1}, superblocks, scales)};
  if (format.blocks > 1) packed.factors = make({kDLInt, 8, 1}, blocks, 2);

  const auto* start = reinterpret_cast<const uint8_t*>(runtime::address(rows));
  for (int64_t row = 0; row < rows.shape[0]; ++row) {
    const auto place = [&](const Tensor& tensor, int64_t block, int64_t item) {
      return (((row / lanes * tensor.shape()[1] + block) * tensor.shape()[2] + item) * lanes) +
             (row % lanes);
    };
    for (int64_t b = 0; b < blocks; ++b) {
      const uint8_t* bytes = start + ((row * superblocks + b / format.blocks) * format.bytes);
      const int number = static_cast<int>(b % format.blocks);
      const Block block = format.blocks == 1   ? read_plain(format, bytes)
                          : format.is_halved() ? read_halved(bytes, number)
                                               : read_with_minima(format, bytes, number);
      const std::array<uint32_t, 8> words = words_of(block, format.bits);
      for (int i = 0; i < format.bits; ++i)
        packed.words.data<uint32_t>()[place(packed.words, b, i)] = words[i];
      for (int i = 0; packed.factors && i < 2; ++i)
        packed.factors->data<uint8_t>()[place(*packed.factors, b, i)] = block.factors[i];
      for (int64_t i = 0; number == 0 && i < scales; ++i) {
        std::memcpy(packed.scales.data<uint16_t>() + place(packed.scales, b / format.blocks, i),
                    bytes + (format.is_halved() ? 208 : 2 * i), sizeof(uint16_t));
      }
    }
  }
  return packed;
}

}  // namespace einforge::ops::gguf
