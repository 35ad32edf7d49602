#include "einforge/comm.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>

namespace einforge {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

// Several ranks are in tests/python/test_comm.py.
TEST(Comm, OneRankNeedsNoLauncher) {
  const auto filled = [](std::vector<int64_t> shape, float value) {
    Tensor tensor({kDLFloat, 32, 1}, shape);
    std::fill_n(tensor.data<float>(), 2, value);
    return tensor;
  };
  const auto values = [](const Tensor& tensor) {
    return std::array{tensor.data<float>()[0], tensor.data<float>()[1]};
  };
  const Tensor x = filled({1, 2}, 3);
  EXPECT_EQ(comm::size(), 1);
  EXPECT_THAT(values(comm::allreduce(x, "max")), ElementsAre(3, 3));
  const auto results = comm::allreduce_rms_norm(x, filled({1, 2}, 1), filled({2}, 10), 9);
  EXPECT_THAT(values(results[0]), ElementsAre(FloatEq(8), FloatEq(8)));
  EXPECT_THAT(values(results[1]), ElementsAre(4, 4));
  EXPECT_THAT([&] { comm::broadcast(x, 1); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("'root'")));
}

}  // namespace
}  // namespace einforge
