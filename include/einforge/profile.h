#pragma once

// What the planner and the code generator know about a device.

#include <array>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

namespace einforge::device {

/// The defaults are what nearly every GPU has.
struct Profile {
  std::string name;  ///< Of the product. Tuning records are kept by it.
  /// What code is compiled for: "sm_80", "gfx90a", or else the backend's name. Dispatch tables are
  /// keyed by it.
  std::string arch;

  int processors = 32;  ///< Each runs whole blocks.
  int warp_size = 32;
  int threads_per_block = 256;
  int threads_per_processor = 1024;
  std::array<int64_t, 3> blocks{65535, 65535, 65535};  ///< The largest grid.
  int64_t shared_bytes_per_block = 32 << 10;
  int64_t shared_bytes_per_processor = 64 << 10;
  int registers_per_thread = 128;  ///< Of 32 bits.
  int registers_per_processor = 64 << 10;
  int vector_bytes = 16;  ///< The widest load.
  int buffers_per_kernel = 64;
  int64_t buffer_bytes = INT64_MAX;  ///< The largest tensor.
  /// How many turns all the loops of one thread may take together.
  int64_t loop_steps = INT64_MAX;

  // Only their ratios matter.
  double bytes_per_second = 3e11;
  double flops = 8e12;      ///< In float32.
  double matrix_flops = 0;  ///< In float16, on tensor cores.

  /// What kernels may use:
  ///
  ///   int64, float64   Those types.
  ///   narrow           Buffers of 8 and 16 bits. Without it they are reached through words.
  ///   vectors          Loads and stores of up to `vector_bytes`.
  ///   convert.float16  Conversions to and from float32 that round to nearest and keep NaN.
  ///   fma              A fused multiply-add that rounds once.
  ///   math             exp, log, sin and the rest within 4 ulp. Without it einforge emits its own.
  ///   shuffle          Reading a register of another lane of the warp.
  ///   atomic.float32   An atomic sum of that type. Likewise atomic.float64, and atomic.int64.
  ///   simd             It is a CPU: threads take turns, and arithmetic is on vectors.
  ///   cp.async, ldmatrix, wmma, mma.float16, mma.bfloat16, mma.int8, wgmma    NVIDIA's.
  ///   mfma.float16, mfma.bfloat16, mfma.int8, mfma.int8x8                     AMD's.
  std::set<std::string, std::less<>> features;

  [[nodiscard]] bool has(std::string_view feature) const { return features.contains(feature); }
};

}  // namespace einforge::device
