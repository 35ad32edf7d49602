#include "support/numbers.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace einforge {
namespace {

TEST(Numbers, AllOfTheTextMustBeOneThatFits) {
  EXPECT_EQ(exact_number<uint16_t>("65535"), 65535);
  for (const char* text : {"", " 1", "1 ", "1x", "1.0", "+1", "-1", "65536"})
    EXPECT_EQ(exact_number<uint16_t>(text), std::nullopt) << text;
  EXPECT_EQ(to_number<double>(" 2.5e1\t"), 25);
  EXPECT_EQ(to_number<double>("2 5"), std::nullopt);
}

}  // namespace
}  // namespace einforge
