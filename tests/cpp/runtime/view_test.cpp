#include "runtime/view.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "runtime/dtype.h"

namespace einforge::runtime {
namespace {

/// A view with random strides of either sign, and its bytes found by brute force.
struct RandomView {
  RandomView(std::mt19937& random, std::vector<uint8_t>& memory) {
    const auto between = [&](int low, int high) {
      return std::uniform_int_distribution(low, high)(random);
    };
    size = 1 << between(0, 2);
    origin = (static_cast<int64_t>(memory.size()) / 2) + between(-20, 20);
    elements = {origin};
    for (int rank = between(0, 3); rank > 0; --rank) {
      shape.push_back(between(0, 4));
      strides.push_back(between(-12, 12));
      std::vector<int64_t> longer;
      for (const int64_t offset : elements) {
        for (int i = 0; i < shape.back(); ++i)
          longer.push_back(offset + (i * strides.back() * size));
      }
      elements = longer;
    }
    tensor.data = memory.data();
    tensor.byte_offset = origin;
    tensor.ndim = static_cast<int>(shape.size());
    tensor.dtype = {kDLUInt, static_cast<uint8_t>(8 * size), 1};
    tensor.shape = shape.data();
    tensor.strides = strides.data();
  }

  [[nodiscard]] std::vector<int64_t> bytes() const {
    std::vector<int64_t> offsets;
    for (const int64_t offset : elements) {
      for (int i = 0; i < size; ++i) offsets.push_back(offset + i);
    }
    return offsets;
  }

  int64_t size = 0;
  int64_t origin = 0;
  std::vector<int64_t> shape, strides, elements;
  DLTensor tensor{};
};

TEST(View, OverlapAgreesWithBruteForce) {
  std::mt19937 random(1);
  std::vector<uint8_t> memory(1024);
  int overlapping = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const RandomView a(random, memory);
    const RandomView b(random, memory);
    const std::vector<int64_t> bytes = a.bytes();
    const bool shared = std::ranges::find_first_of(bytes, b.bytes()) != bytes.end();
    ASSERT_EQ(may_overlap(a.tensor, b.tensor), shared) << "trial " << trial;
    const bool repeats = std::set(bytes.begin(), bytes.end()).size() < bytes.size();
    ASSERT_TRUE(may_overlap_itself(a.tensor) || !repeats) << "trial " << trial;
    overlapping += shared ? 1 : 0;
  }
  EXPECT_GT(overlapping, 1000);
}

TEST(View, CopyGathersTheElementsInOrder) {
  std::mt19937 random(2);
  std::vector<uint8_t> memory(1024);
  std::iota(memory.begin(), memory.end(), uint8_t{0});
  for (int trial = 0; trial < 5000; ++trial) {
    const RandomView view(random, memory);
    std::vector<uint8_t> want;
    for (const int64_t offset : view.bytes()) want.push_back(memory[offset]);
    std::vector<uint8_t> got(want.size());
    DLTensor dense = view.tensor;
    dense.data = got.data();
    dense.byte_offset = 0;
    dense.strides = nullptr;
    copy_elements(view.tensor, dense);
    ASSERT_EQ(got, want) << "trial " << trial;
  }
}

TEST(View, BytesAreCheckedWithoutOverflow) {
  using Shape = std::vector<int64_t>;
  EXPECT_EQ(checked_bytes(Shape{}, 4), 4);
  EXPECT_EQ(checked_bytes(Shape{1 << 20, 1 << 20}, 8), int64_t{1} << 43);
  EXPECT_EQ(checked_bytes(Shape{5, 0}, 4), 0);
  EXPECT_EQ(checked_bytes(Shape{-1, -1}, 4), std::nullopt);
  EXPECT_EQ(checked_bytes(Shape{kMaxExtent + 1}, 1), std::nullopt);
  EXPECT_EQ(checked_bytes(Shape{0, kMaxExtent, kMaxExtent}, 1), std::nullopt);
}

TEST(Element, EveryHalfSurvivesARoundTrip) {
  for (const ir::Type type : {ir::kFloat16, ir::kBFloat16}) {
    for (uint32_t pattern = 0; pattern <= 0xffff; ++pattern) {
      const double value = load_real(type, &pattern);
      uint32_t stored = 0;
      store_real(type, &stored, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(load_real(type, &stored)) : stored == pattern)
          << ir::to_string(type) << " " << pattern;
    }
  }
  const auto half = [](uint16_t bits) { return load_real(ir::kFloat16, &bits); };
  EXPECT_EQ(half(0xc000), -2);
  EXPECT_EQ(half(0x7bff), 65504);
  EXPECT_EQ(half(0x0001), std::ldexp(1, -24));
}

}  // namespace
}  // namespace einforge::runtime
