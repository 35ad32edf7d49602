#include "bench/compare.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace einforge::bench {
namespace {

using testing::ElementsAre;

/// How often, in 1,000 comparisons, the verdict is `verdict`. Noise has a long tail, and one turn
/// in ten is disturbed.
int count_verdicts(Verdict verdict, double ratio, double noise, double threshold = 0.05) {
  std::mt19937 random(7);
  const auto fraction = [&] { return (static_cast<double>(random()) + 1) / 0x1p32; };
  const auto samples = [&](double seconds) {
    std::vector<double> turns(15);
    for (double& turn : turns) {
      turn = seconds * (1 - (noise * std::log(fraction())));
      if (fraction() < 0.1) turn *= 3;
    }
    return turns;
  };
  int count = 0;
  for (int i = 0; i < 1000; ++i) {
    const std::vector<double> before = samples(1);
    count += judge(before, samples(ratio), threshold).verdict == verdict ? 1 : 0;
  }
  return count;
}

TEST(Judge, SeldomTakesNoiseForARegression) {
  EXPECT_EQ(count_verdicts(Verdict::Slower, 1, 0.02), 0);
  EXPECT_LE(count_verdicts(Verdict::Slower, 1, 0.5), 5);
  EXPECT_LE(count_verdicts(Verdict::Slower, 1, 0.5, 0), 15);
}

TEST(Judge, FindsAChangeThatStandsOutFromTheNoise) {
  EXPECT_GE(count_verdicts(Verdict::Slower, 1.12, 0.02), 900);
  EXPECT_GE(count_verdicts(Verdict::Slower, 2, 0.2), 900);
  EXPECT_GE(count_verdicts(Verdict::Faster, 1 / 1.12, 0.02), 900);
  EXPECT_GE(count_verdicts(Verdict::Unsure, 1.2, 1), 500);
}

TEST(Judge, NeedsFiveSamplesASide) {
  EXPECT_EQ(judge({1, 1, 1, 1}, {2, 2, 2, 2}, 0.05).verdict, Verdict::Unsure);
  EXPECT_EQ(judge({1, 1, 1, 1, 1}, {2, 2, 2, 2, 2}, 0.05).verdict, Verdict::Slower);
}

TEST(Judge, OneUndisturbedTurnClearsABusyRun) {
  std::vector<double> busy(15, 2);
  busy[6] = 1.01;
  EXPECT_EQ(judge(std::vector<double>(15, 1), busy, 0.05).verdict, Verdict::Same);
}

TEST(Judge, AChangeWithinTheNoiseIsUnsure) {
  EXPECT_EQ(judge({1, 1, 1, 1, 1}, {1.2, 1.3, 3, 8, 9}, 0.05).verdict, Verdict::Unsure);
}

TEST(MatchRows, IgnoresFlagsOnlyWhereThatLeavesOneChoice) {
  const std::vector<Row> before{{"a", {{"m", "1"}, {"n", "2"}}},
                                {"b", {{"threads", "1"}}},
                                {"b", {{"threads", "2"}}},
                                {"c", {{"m", "1"}}}};
  const std::vector<Row> after{{"c", {{"m", "1.0"}, {"tune", "5"}}},
                               {"b", {{"threads", "4"}}},
                               {"a", {{"n", "2"}, {"m", "1"}}},
                               {"a", {{"m", "2"}, {"n", "2"}}}};
  EXPECT_THAT(match_rows(before, after), ElementsAre(3, std::nullopt, 0, std::nullopt));
}

}  // namespace
}  // namespace einforge::bench
