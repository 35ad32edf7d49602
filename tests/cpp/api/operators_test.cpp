#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "einforge/kv_cache.h"
#include "einforge/layout.h"
#include "einforge/ops.h"
#include "einforge/quantized_linear.h"
#include "einforge/trace.h"

namespace einforge {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor floats(const std::vector<int64_t>& shape, const std::vector<float>& values) {
  Tensor tensor({kDLFloat, 32, 1}, shape);
  std::ranges::copy(values, tensor.data<float>());
  return tensor;
}

std::vector<float> elements(const Tensor& tensor) {
  int64_t count = 1;
  for (const int64_t size : tensor.shape()) count *= size;
  return {tensor.data<float>(), tensor.data<float>() + count};
}

TEST(Operators, TakeArgumentsByPositionAndByName) {
  const Tensor x = floats({1, 2, 2}, {1, -2, 3, 4});
  const Tensor weight = floats({2, 2}, {1, 1, 0, 2});
  EXPECT_THAT(elements(ops::linear(x, weight, ops::named("activation", "relu"))),
              ElementsAre(0, 0, 7, 8));
  EXPECT_THAT(elements(ops::mul(ops::concat(std::vector<DLTensor>{weight, weight}, 1), 0.5)),
              ElementsAre(0.5, 0.5, 0.5, 0.5, 0, 1, 0, 1));
  const Tensor out = floats({1, 2, 2}, {});
  EXPECT_TRUE(ops::cumsum.call({x}, {&out.view(), 1}).empty());
  EXPECT_THAT(elements(out), ElementsAre(1, -1, 3, 7));
  EXPECT_THAT([&] { ops::softmax(x, ops::named("dims", 1)); },
              ThrowsMessage<Error>(HasSubstr("did you mean 'dim'")));
}

TEST(Operators, AreTracedWithKernels) {
  const Kernel twice = compile("y[R] = x[R] * 2", {{"x", "float32[n:4]"}});
  const Kernel kernel = compile(
      [&](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
        return ops::topk(twice({inputs[0]})[0], 2);
      },
      {{"x", "float32[3]"}});
  const std::vector<Tensor> results = kernel({floats({3}, {5, 9, 7})});
  EXPECT_THAT(elements(results[0]), ElementsAre(18, 14));
  EXPECT_EQ(results[1].data<int64_t>()[1], 2);
}

TEST(Operators, AttendToAForkedSequence) {
  ops::KVCache cache({.head_dim = 2, .pages = 2, .page_size = 4});
  const ops::KVCache::Tensors layer = cache.layer(0);
  const Tensor zeros = floats({1, 1, 1, 2}, {0, 0});
  const auto step = [&](int64_t sequence, float value) {
    const Tensor v = floats({1, 1, 1, 2}, {value, 1});
    const ops::KVCache::Tensors where = cache.reserve({&sequence, 1}, 1);
    std::vector<ops::Arg> arguments{zeros, ops::named("k", zeros), ops::named("v", v)};
    for (const auto* tensors : {&layer, &where}) {
      for (const auto& [name, tensor] : *tensors) arguments.push_back(ops::named(name, tensor));
    }
    return elements(ops::flash_attn_with_kvcache.call(arguments))[0];
  };
  const int64_t first = cache.add();
  EXPECT_FLOAT_EQ(step(first, 2), 2);
  const int64_t second = cache.fork(first, 1);
  EXPECT_FLOAT_EQ(step(second, 10), 6);
  EXPECT_FLOAT_EQ(step(first, 4), 3);
  EXPECT_THROW(step(cache.add(), 0), Error);
}

TEST(Operators, MultiplyByQuantisedWeights) {
  // One block of Q8_0, with a scale of 0.5 and each code 3.
  const Tensor blocks({kDLUInt, 8, 1}, std::array<int64_t, 2>{1, 34});
  std::memset(blocks.data<void>(), 3, 34);
  *blocks.data<uint16_t>() = 0x3800;
  const ops::QuantizedLinear layer(blocks, "Q8_0");
  EXPECT_THAT(elements(layer(floats({32}, std::vector<float>(32, 2)))),
              ElementsAre(FloatNear(96, 1e-4)));
  EXPECT_EQ(layer.layout().sizes()[2], 8);
}

TEST(Layouts, AreBlocked) {
  const Layout layout = Layout::blocked(std::array<int64_t, 2>{4, 6}, std::array<int64_t, 2>{2, 3});
  EXPECT_EQ(layout.text(), "((2,2),(3,2)):((3,12),(1,6))");
  EXPECT_EQ(layout(std::array<int64_t, 2>{3, 4}), 22);
}

}  // namespace
}  // namespace einforge
