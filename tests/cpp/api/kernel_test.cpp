// What only a C++ caller can do. tests/python covers the rest, through the same code.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "einforge/einforge.h"
#include "support/process.h"

namespace einforge {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class KernelTest : public testing::TestWithParam<const char*> {
 protected:
  static Kernel build(const char* program) {
    Options options;
    options.backend = GetParam();
    return compile(program, {{"x", "float32[n:3]"}}, options);
  }

  static std::vector<float> values_of(const Tensor& tensor) {
    return {tensor.data<float>(), tensor.data<float>() + tensor.shape()[0]};
  }

  std::array<float, 4> memory{1, 2, 3, 4};
  int64_t length = 3;
  /// memory[1:], with no strides.
  DLTensor x{memory.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, sizeof(float)};
};

TEST_P(KernelTest, SavesAConstantThatHasAByteOffset) {
  const TemporaryFolder folder;
  Options options;
  options.backend = GetParam();
  options.constants = {{"c", x}};
  const Kernel kernel = compile("y[I] = x[I] * exp2(c[I])", {{"x", x}}, options);
  memory.fill(1);
  kernel.save(folder.path() / "kernel");
  EXPECT_THAT(values_of(load(folder.path() / "kernel")({x})[0]), ElementsAre(4, 8, 16));
}

TEST_P(KernelTest, HonoursByteOffsetsAndKeywords) {
  const Kernel kernel = build("y[I] = x[I] * const(1.0).alter(`gain`)");
  EXPECT_THAT(values_of(kernel({x}, {{"gain", 10}})[0]), ElementsAre(20, 30, 40));
  kernel.run({x}, {x}, {{"gain", 0.5}});
  EXPECT_THAT(memory, ElementsAre(1, 1, 1.5, 2));
}

TEST_P(KernelTest, AScattersResultBorrowsItsTarget) {
  const std::vector<Tensor> results = build("x[P] +=. 1.0 where P in 2")({x});
  EXPECT_EQ(results[0].data<float>(), &memory[1]);
  EXPECT_THAT(memory, ElementsAre(1, 3, 4, 4));
}

TEST_P(KernelTest, AnEmptyTensorNeedsNoData) {
  length = 0;
  x.data = nullptr;
  x.byte_offset = 0;
  EXPECT_EQ(*build("y[] +=! x[I]")({x})[0].data<float>(), 0);
}

TEST_P(KernelTest, RefusesMalformedCalls) {
  const Kernel kernel = build("y[I] = x[I]");
  const auto refuses = [&](auto spoil, const char* message) {
    DLTensor bad = x;
    spoil(bad);
    EXPECT_THAT([&] { kernel({bad}); }, ThrowsMessage<Error>(HasSubstr(message)));
    EXPECT_THAT([&] { kernel.run({x}, {bad}); }, ThrowsMessage<Error>(HasSubstr("output 'y'")));
  };
  int64_t negative = -3;
  refuses([](DLTensor& t) { t.device = {kDLCUDA, 0}; }, "'x': expected a tensor on the CPU");
  refuses([](DLTensor& t) { t.data = nullptr; }, "null pointer");
  refuses([](DLTensor& t) { t.shape = nullptr; }, "with a shape");
  refuses([](DLTensor& t) { t.ndim = -1; }, "with a shape");
  refuses([](DLTensor& t) { t.dtype.lanes = 4; }, "got float32x4[3]");
  refuses([&](DLTensor& t) { t.shape = &negative; }, "got float32[-3]");

  EXPECT_THAT([&] { kernel({x, x}); }, ThrowsMessage<Error>(HasSubstr("takes 1 input (x)")));
  EXPECT_THAT([&] { kernel.run({x}, {}); }, ThrowsMessage<Error>(HasSubstr("has 1 output (y)")));
  EXPECT_THAT([&] { kernel({x}, {{"x", x}}); }, ThrowsMessage<Error>(HasSubstr("by position")));
}

INSTANTIATE_TEST_SUITE_P(Backends, KernelTest, testing::Values("cpu", "interpreter"));

}  // namespace
}  // namespace einforge
