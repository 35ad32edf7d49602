#include "cli/measure.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>

#include "frontend/einsum.h"
#include "runtime/dtype.h"

namespace einforge::cli {
namespace {

template <class Element>
std::optional<std::string> difference(ir::Type type, std::array<Element, 4> got,
                                      std::array<Element, 4> want) {
  const auto tensor_of = [&](const std::array<Element, 4>& values) {
    Tensor tensor(runtime::to_dlpack(type), std::array<int64_t, 2>{2, 2});
    std::ranges::copy(values, tensor.data<Element>());
    return tensor;
  };
  return find_difference(tensor_of(got), tensor_of(want), type);
}

TEST(FindDifference, SeesWhatAChecksumWouldMiss) {
  EXPECT_EQ(difference<float>(ir::kFloat32, {1, 4, 1, 2.5}, {1, 1, 3, 2.5}),
            "2 of 4 elements differ; the first, at [0, 1], is 4 and should be 1");
}

TEST(FindDifference, AllowsRoundingButNotALostInfinityOrNan) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const std::array<float, 4> want{1000, 0, kInfinity, kNan};
  EXPECT_FALSE(difference<float>(ir::kFloat32, {1000.01F, 0.001F, kInfinity, -kNan}, want));
  EXPECT_TRUE(difference<float>(ir::kFloat32, {1001, 0, kInfinity, kNan}, want));
  EXPECT_TRUE(difference<float>(ir::kFloat32, {1000, kNan, kInfinity, kNan}, want));
  EXPECT_TRUE(difference<float>(ir::kFloat32, {1000, 0, 3e38F, kNan}, want));
  EXPECT_TRUE(difference<float>(ir::kFloat32, {1000, 0, kInfinity, 0}, want));
}

TEST(FindDifference, IntegersAreExactPastADoublesDigits) {
  constexpr int64_t kLarge = int64_t{1} << 60;
  EXPECT_EQ(difference<int64_t>(ir::kInt64, {0, 0, -kLarge - 1, 0}, {0, 0, -kLarge, 0}),
            "1 of 4 elements differ; the first, at [1, 0], is -1152921504606846977 and should be "
            "-1152921504606846976");
}

TEST(AntaresFlops, CountsResultsAndReducedExtents) {
  const auto flops = [](const char* text) {
    return antares_flops(
        frontend::build_graph({text, {frontend::parse_declaration("x", "float32[n:9, 9]")}}));
  };
  EXPECT_EQ(flops("s[R] +=! x[R, C]; y[R, C] = exp(x[R, C]) / s[R]"), (2 * 81) + 81);
  EXPECT_EQ(flops("s[R] +=! x[R, C] where R in 9, C in range(0, R + 1)"), 2 * 45);
}

}  // namespace
}  // namespace einforge::cli
