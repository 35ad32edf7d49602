#pragma once

// What the text for CUDA, HIP and MUSA needs to run on a CPU. Blocks run one after another, and a
// block's threads are coroutines that give way where they meet.

#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(threads)

namespace gpu {

struct Index {
  unsigned x, y, z;
};

struct Copy {
  void* to;
  const void* from;
  int bytes, read, group;
};

/// What a wgmma that is under way has read, which must stay as it is.
struct Reading {
  const unsigned char* byte;
  unsigned char value;
  int batch;
};

struct Thread {
  ucontext_t context;
  Index index;
  bool is_done;
  const void* offer[3];  ///< What the other lanes may read while they meet.
  Copy copies[512];
  int copy_count, groups;
  Reading readings[512];
  int reading_count, batches;
  alignas(16) char stack[1 << 18];
};

struct Meeting {
  int arrived, round;
};

inline Thread threads[1024];
inline Meeting block_meeting, warp_meetings[32];
inline ucontext_t scheduler;
inline int current, count;
inline long progress;
inline Index block;

[[noreturn]] inline void fail(const char* what) {
  std::fprintf(stderr, "%s\n", what);
  std::abort();
}

inline Thread& self() { return threads[current]; }
inline int lane() { return current % WARP_SIZE; }
inline Thread& in_lane(int number) { return threads[current - lane() + number]; }

inline void meet(Meeting& meeting, int expected) {
  ++progress;
  const int round = meeting.round;
  if (++meeting.arrived == expected) meeting = {0, round + 1};
  while (meeting.round == round) swapcontext(&self().context, &scheduler);
}

inline void meet_warp() {
  const int left = count - (current - lane());
  meet(warp_meetings[current / WARP_SIZE], left < WARP_SIZE ? left : WARP_SIZE);
}

/// Gives what `read` makes of the lanes' offers.
template <class Read>
auto exchange(const void* first, const void* second, Read read) {
  self().offer[0] = first;
  self().offer[1] = second;
  meet_warp();
  const auto result = read();
  meet_warp();
  return result;
}

template <class Value>
Value offered(int from, int which, int position = 0) {
  Value value;
  std::memcpy(&value, static_cast<const Value*>(in_lane(from).offer[which]) + position,
              sizeof value);
  return value;
}

template <class Value>
Value shuffle(Value value, int from, int width) {
  const int start = lane() / width * width;
  return exchange(&value, nullptr, [&] {
    return from < 0 || from >= width ? value : offered<Value>(start + from, 0);
  });
}

template <class Value, class Change>
Value update(Value* word, Change change) {
  return std::exchange(*word, change(*word));
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), const unsigned* shape, void** parameters) {
  static void (*function)(Parameters...);
  static void** given;
  function = kernel;
  given = parameters;
  const auto start = [] {
    []<size_t... I>(std::index_sequence<I...>) {
      function(*static_cast<Parameters*>(given[I])...);
    }(std::index_sequence_for<Parameters...>());
    self().is_done = true;
    ++progress;
  };
  count = static_cast<int>(shape[3] * shape[4] * shape[5]);
  for (unsigned number = shape[0] * shape[1] * shape[2]; number-- > 0;) {
    block = {number % shape[0], number / shape[0] % shape[1], number / shape[0] / shape[1]};
    for (unsigned i = 0; i < static_cast<unsigned>(count); ++i) {
      Thread& thread = threads[i];
      thread.index = {i % shape[3], i / shape[3] % shape[4], i / shape[3] / shape[4]};
      thread.is_done = false;
      thread.copy_count = thread.groups = thread.reading_count = thread.batches = 0;
      getcontext(&thread.context);
      thread.context.uc_stack = {thread.stack, 0, sizeof thread.stack};
      thread.context.uc_link = &scheduler;
      makecontext(&thread.context, +start, 0);
    }
    for (int left = count; left > 0;) {
      const long before = progress;
      left = 0;
      // Backwards in every other block, so that a missing barrier shows in either direction.
      for (int i = 0; i < count; ++i) {
        current = number % 2 == 0 ? i : count - 1 - i;
        if (!self().is_done) swapcontext(&scheduler, &self().context);
        left += self().is_done ? 0 : 1;
      }
      if (left > 0 && progress == before) fail("some threads wait for others that never come");
    }
  }
}

}  // namespace gpu

#define threadIdx gpu::self().index
#define blockIdx gpu::block

alignas(1024) inline unsigned char shared_pool[232 << 10];

inline void __syncthreads() { gpu::meet(gpu::block_meeting, gpu::count); }
inline void __syncwarp() { gpu::meet_warp(); }

auto __shfl(auto value, int from, int width) { return gpu::shuffle(value, from % width, width); }
auto __shfl_up(auto value, int by, int width) {
  return gpu::shuffle(value, (gpu::lane() % width) - by, width);
}
auto __shfl_down(auto value, int by, int width) {
  return gpu::shuffle(value, (gpu::lane() % width) + by, width);
}
auto __shfl_xor(auto value, int bits, int width) {
  return gpu::shuffle(value, (gpu::lane() % width) ^ bits, width);
}
#define __shfl_sync(mask, ...) __shfl(__VA_ARGS__)
#define __shfl_up_sync(mask, ...) __shfl_up(__VA_ARGS__)
#define __shfl_down_sync(mask, ...) __shfl_down(__VA_ARGS__)
#define __shfl_xor_sync(mask, ...) __shfl_xor(__VA_ARGS__)

#define ATOMIC(name, result)                                            \
  template <class Value>                                                \
  Value name(Value* word, Value b) {                                    \
    return gpu::update(word, [&](Value a) -> Value { return result; }); \
  }
ATOMIC(atomicAdd, a + b)
ATOMIC(atomicMin, a < b ? a : b)
ATOMIC(atomicMax, a < b ? b : a)
ATOMIC(atomicAnd, (a & b))
ATOMIC(atomicOr, a | b)
ATOMIC(atomicExch, b)

template <class Value>
Value atomicCAS(Value* word, Value expected, Value value) {
  return gpu::update(word, [&](Value old) { return old == expected ? value : old; });
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
