#pragma once

// Inline PTX and AMD's matrix instructions, after the makers' descriptions of their layouts.

#include "threads.h"

namespace gpu {

inline bool has(const char* text, const char* part) { return std::strstr(text, part) != nullptr; }

inline double half_value(unsigned bits) {
  return __builtin_bit_cast(_Float16, static_cast<uint16_t>(bits));
}

/// Element `i` of registers whose type PTX names so, or the end of an instruction's name does.
inline double element(const char* type, const void* registers, int i) {
  const auto is = [&](const char* name) {
    return std::strncmp(type, name, std::strlen(name)) == 0;
  };
  const auto bits = [&](int width) {
    uint32_t word = 0;
    std::memcpy(&word, static_cast<const uint32_t*>(registers) + (i * width / 32), sizeof word);
    return word >> (i * width % 32) << (32 - width);
  };
  if (is("f16")) return half_value(bits(16) >> 16);
  if (is("bf16")) return __uint_as_float(bits(16));
  if (is("f32")) return __uint_as_float(bits(32));
  if (is("f64")) return static_cast<const double*>(registers)[i];
  const int width = std::atoi(type + 1);
  if (type[0] == 'u' || type[0] == 'b') return bits(width) >> (32 - width);
  return static_cast<int32_t>(bits(width)) >> (32 - width);
}

inline void mma(const char* text, uint64_t* words) {
  int m = 0, k = 0;
  char c_type[8], a_type[8], b_type[8];
  if (std::sscanf(text, "mma.sync.aligned.m%dn8k%d.row.col.%7[^.].%7[^.].%7[^.]", &m, &k, c_type,
                  a_type, b_type) != 5)
    fail(text);
  const int width = std::atoi(a_type + std::strcspn(a_type, "0123456789"));
  const int run = width == 64 ? 1 : 32 / width;
  const int sums = m / 4;
  const int c_count = has(c_type, "16") ? sums / 2 : sums;
  const int a_count = m * k / 32 / run;
  const auto packed = [&](uint64_t* to, const uint64_t* from, int registers) {
    for (int i = 0; i < registers; ++i)
      std::memcpy(reinterpret_cast<char*>(to) + (i * (width == 64 ? 8 : 4)), from + i, 8);
  };
  uint64_t a[5], b[5], c[5];
  packed(c, words, c_count);
  packed(a, words + c_count, a_count);
  packed(b, words + c_count + a_count, k / 4 / run);
  exchange(a, b, [&] {
    for (int i = 0; i < sums; ++i) {
      const int column = (lane() % 4 * 2) + (i % 2);
      double sum = element(c_type, c, i);
      for (int j = 0; j < k; ++j) {
        const int holder = j / run % 4;
        const int part = j / run / 4;
        sum += element(a_type, in_lane((lane() / 4 * 4) + holder).offer[0],
                       (((part * m / 8) + (i / 2)) * run) + (j % run)) *
               element(b_type, in_lane((column * 4) + holder).offer[1], (part * run) + (j % run));
      }
      if (has(c_type, "f16")) {
        const uint64_t bits = __builtin_bit_cast(uint16_t, static_cast<_Float16>(sum));
        words[i / 2] = i % 2 == 0 ? bits : words[i / 2] | (bits << 16);
      } else if (has(c_type, "f64")) {
        words[i] = __double_as_longlong(sum);
      } else {
        words[i] = has(c_type, "f32") ? __float_as_uint(static_cast<float>(sum))
                                      : static_cast<int64_t>(sum);
      }
    }
    return 0;
  });
}

inline void load_matrices(const char* text, uint64_t* words) {
  const int matrices = std::atoi(std::strstr(text, ".x") + 2);
  if (words[matrices] % 16 != 0) fail("ldmatrix reads a row that is not aligned");
  exchange(reinterpret_cast<void*>(words[matrices]), nullptr, [&] {
    for (int i = 0; i < matrices; ++i) {
      const auto at = [&](int column) -> uint64_t {
        return has(text, ".trans") ? offered<uint16_t>((8 * i) + column, 0, lane() / 4)
                                   : offered<uint16_t>((8 * i) + (lane() / 4), 0, column);
      };
      words[i] = at(lane() % 4 * 2) | (at((lane() % 4 * 2) + 1) << 16);
    }
    return 0;
  });
}

/// A copy lands as late as it may, and until then its destination holds rubbish.
inline void start_copy(const char* text, const uint64_t* words) {
  const int bytes = std::atoi(std::strstr(text, "[%1], ") + 6);
  if (words[0] % bytes != 0 || (words[2] > 0 && words[1] % bytes != 0))
    fail("cp.async is not aligned");
  Copy& copy = self().copies[self().copy_count++];
  copy = {reinterpret_cast<void*>(words[0]), reinterpret_cast<void*>(words[1]), bytes,
          static_cast<int>(words[2]), self().groups};
  std::memset(copy.to, 0xff, bytes);
}

inline void finish_copies(int unfinished_groups) {
  int kept = 0;
  for (int i = 0; i < self().copy_count; ++i) {
    const Copy copy = self().copies[i];
    if (copy.group >= self().groups - unfinished_groups) {
      self().copies[kept++] = copy;
      continue;
    }
    std::memset(copy.to, 0, copy.bytes);
    std::memcpy(copy.to, copy.from, copy.read);
  }
  self().copy_count = kept;
}

/// Shared memory has addresses of 18 bits. Here each of the last two tiles gets half of them.
inline uintptr_t windows[2];

inline uint64_t shared_address(const void* tile) {
  static int turn;
  turn = 1 - turn;
  windows[turn] = reinterpret_cast<uintptr_t>(tile) / 1024 * 1024;
  return (turn << 17) + (reinterpret_cast<uintptr_t>(tile) % 1024);
}

/// Of row or column `w` at depth `k`, in a matrix that is swizzled in lines of 128 bytes.
inline const unsigned char* described(uint64_t descriptor, bool is_turned, int bytes, int w,
                                      int k) {
  const auto field = [&](int shift) { return (descriptor >> shift & 0x3fff) * 16; };
  if (descriptor >> 62 != 1) fail("wgmma has another swizzle");
  uint64_t at = field(0);
  at += is_turned ? (w / 64 * field(16)) + (w % 64 * bytes) + (k / 8 * field(32)) + (k % 8 * 128)
                  : (w / 8 * field(32)) + (w % 8 * 128) + (k * bytes);
  at ^= at >> 3 & 0x70;
  return reinterpret_cast<const unsigned char*>(windows[at >> 17] + (at & 0x1ffff));
}

inline void group_mma(const char* text, uint64_t* words) {
  int n = 0, k = 0, turned[2] = {};
  char c_type[8], types[2][8];
  if (std::sscanf(text, "wgmma.mma_async.sync.aligned.m64n%dk%d.%7[^.].%7[^.].%7[^ ]", &n, &k,
                  c_type, types[0], types[1]) != 5)
    fail(text);
  std::sscanf(std::strchr(text, '}'), "}, %%%*d, %%%*d, 1, 1, 1, %d, %d", turned, turned + 1);
  const auto place = [&](int side, int w, int j) {
    return described(words[(n / 2) + side], turned[side] != 0, 32 / k, w, j);
  };
  for (int i = 0; i < n / 2; ++i) {
    const int row = (current / 32 % 4 * 16) + (lane() / 4) + (i / 2 % 2 * 8);
    const int column = (i / 4 * 8) + (lane() % 4 * 2) + (i % 2);
    double sum = element(c_type, words + i, 0);
    for (int j = 0; j < k; ++j) {
      uint32_t a = 0, b = 0;
      std::memcpy(&a, place(0, row, j), 32 / k);
      std::memcpy(&b, place(1, column, j), 32 / k);
      sum += element(types[0], &a, 0) * element(types[1], &b, 0);
    }
    words[i] = k == 16 ? __float_as_uint(static_cast<float>(sum)) : static_cast<int64_t>(sum);
  }
  for (const auto* byte : {place(0, current % 64, 1), place(1, current % n, 1)})
    self().readings[self().reading_count++] = {byte, *byte, self().batches};
}

inline void finish_products(int unfinished_batches) {
  int kept = 0;
  for (int i = 0; i < self().reading_count; ++i) {
    const Reading reading = self().readings[i];
    if (*reading.byte != reading.value) fail("a tile was written while wgmma read it");
    if (reading.batch >= self().batches - unfinished_batches) self().readings[kept++] = reading;
  }
  self().reading_count = kept;
}

inline void run_ptx(const char* text, uint64_t* words) {
  if (*text == '\0' || has(text, "fence")) return;
  if (has(text, "wgmma.mma_async")) return group_mma(text, words);
  if (has(text, "wgmma.wait_group")) return finish_products(std::atoi(std::strchr(text, ' ')));
  if (has(text, "wgmma.commit_group")) return static_cast<void>(++self().batches);
  if (has(text, "mma.sync")) return mma(text, words);
  if (has(text, "ldmatrix")) return load_matrices(text, words);
  if (has(text, "cp.async.wait_group")) return finish_copies(std::atoi(std::strchr(text, ' ')));
  if (has(text, "cp.async.commit_group")) {
    ++self().groups;
  } else if (has(text, "cp.async")) {
    start_copy(text, words);
  } else if (has(text, "cvt.f32.f16")) {
    words[0] = __float_as_uint(static_cast<float>(half_value(words[1])));
  } else if (has(text, "cvt.rn.f16.f32")) {
    words[0] = __builtin_bit_cast(uint16_t, static_cast<_Float16>(__uint_as_float(words[1])));
  } else {
    fail(text);
  }
}

/// In the place of an `asm` statement, whose first `outputs` operands are written.
template <class... Operands>
void ptx(const char* text, int outputs, Operands&&... operands) {
  uint64_t words[sizeof...(Operands) + 1] = {};
  int i = 0;
  (std::memcpy(words + i++, &operands, sizeof operands), ...);
  run_ptx(text, words);
  i = 0;
  ((i < outputs ? std::memcpy((void*)&operands, words + i++, sizeof operands) : nullptr), ...);
}

/// 64 lanes, and 16 x 16 sums of which each has four in a column.
template <class Factor, class Sums>
Sums mfma(const char* type, int k, Factor a, Factor b, Sums sums) {
  return exchange(&a, &b, [&] {
    const int run = k / 4;
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < k; ++j) {
        const int holder = j / run * 16;
        sums[i] += element(type, in_lane(holder + (lane() / 16 * 4) + i).offer[0], j % run) *
                   element(type, in_lane(holder + (lane() % 16)).offer[1], j % run);
      }
    }
    return sums;
  });
}

}  // namespace gpu

#define __cvta_generic_to_shared gpu::shared_address
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) gpu::mfma("f16", 16, a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) gpu::mfma("bf16", 16, a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, ...) gpu::mfma("s8", 16, a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, ...) gpu::mfma("s8", 32, a, b, c)
