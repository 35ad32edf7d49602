#include "bench/subject.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <span>
#include <utility>

#include "bench/profile.h"
#include "bench/roofline.h"
#include "bench/work.h"
#include "codegen/host.h"
#include "ir/instructions.h"
#include "plan/rewrite.h"
#include "runtime/view.h"

namespace einforge::bench {
namespace {

using testing::Each;
using testing::ElementsAre;
using Tensors = std::vector<Field>;

Subject subject_of(const std::string& text, Tensors inputs, Tensors constants = {}) {
  return Subject(outline_of({.program = {.text = {.text = text},
                                         .inputs = std::move(inputs),
                                         .constants = std::move(constants)}}));
}

/// Its flops and bytes.
std::pair<int64_t, int64_t> work_of(const std::string& text, Tensors inputs,
                                    Tensors constants = {}) {
  const Subject subject = subject_of(text, std::move(inputs), std::move(constants));
  const Work work = count_work(subject.graph(), subject.values());
  return {static_cast<int64_t>(work.flops), static_cast<int64_t>(work.bytes)};
}

/// The values of the int32 input `i`, on which the kernel has run with its checks.
std::vector<int32_t> integers_of(const std::string& text, Tensors inputs) {
  Subject subject = subject_of(text, std::move(inputs));
  subject.compile({}, {driver::find_backend("interpreter")});
  subject.call();
  const DLTensor& tensor = subject.values().at("i");
  const auto* first = static_cast<const int32_t*>(tensor.data);
  return {first, first + runtime::element_count(tensor)};
}

std::pair<int, int> range_of(const std::string& text, Tensors inputs) {
  inputs.push_back({"i", "int32[2000]"});
  const auto [least, most] = std::ranges::minmax(integers_of(text, std::move(inputs)));
  return {least, most};
}

TEST(Work, CountsAProductByTheUsualRule) {
  EXPECT_THAT(
      work_of("y[M, N] +=! a[M, K] * b[K, N]", {{"a", "float64[m:3, 5]"}, {"b", "float64[5, 7]"}}),
      testing::Pair(2 * 3 * 5 * 7, 8 * (15 + 35 + 21)));
}

TEST(Work, CountsAnOperationOnlyOverTheAxesThatItUses) {
  EXPECT_THAT(work_of("y[M, N] = exp(a[M]) * b[N]", {{"a", "float32[10]"}, {"b", "float32[20]"}}),
              testing::Pair(10 + 200, 4 * (10 + 20 + 200)));
}

TEST(Work, LeavesOutIntermediatesAndWhatIsPrepared) {
  EXPECT_THAT(work_of("v[C] = sqrt(w[C]); t[R] +=! x[R, C] * v[C]; y[R] = t[R] + 1.0",
                      {{"x", "float32[4, 8]"}}, {{"w", "float32[8]"}}),
              testing::Pair((2 * 32) + 4, 4 * (32 + 8 + 4)));
}

TEST(Work, CountsOnlyTheRowsThatAreGatheredOrScattered) {
  EXPECT_THAT(work_of("y[B, D] = t[i[B], D]", {{"t", "float32[1000, 8]"}, {"i", "int32[5]"}}),
              testing::Pair(0, 4 * (40 + 5 + 40)));
  EXPECT_THAT(
      work_of("h[i[P]] +=. w[P]", {{"h", "float32[1000]"}, {"i", "int32[5]"}, {"w", "float32[5]"}}),
      testing::Pair(5, 4 * 4 * 5));
}

TEST(Work, FollowsRangesThatAxesAndDataDecide) {
  EXPECT_EQ(
      work_of("y[I] +=! x[I, J] where J in range(0, I + 1)", {{"x", "float32[64, 64]"}}).first,
      64 * 65 / 2);
  EXPECT_EQ(work_of("y[R] +=! x[J] where R in 8, J in range(i[R], i[R + 1])",
                    {{"x", "float32[803]"}, {"i", "int32[9]"}})
                .first,
            803);
}

TEST(Work, LeavesOutWinogradsPathForInfinities) {
  const Subject subject =
      subject_of("y[F, H, W] +=! x[C, H + KH, W + KW] * w[F, C, KH, KW] where H in 16, W in 16",
                 {{"x", "float32[64, 18, 18]"}}, {{"w", "float32[64, 64, 3, 3]"}});
  graph::Graph graph = subject.graph();
  const double direct = count_work(graph, {}).flops;
  plan::apply(graph, plan::Rewrite(plan::Winograd{"y", 2}));
  // 16 products in place of 36, and the transforms.
  EXPECT_THAT(count_work(graph, {}).flops / direct,
              testing::AllOf(testing::Gt(16.0 / 36), testing::Lt(0.5)));
}

TEST(Inputs, IndicesCoverTheirDimensionAndStayInIt) {
  const Field x{"x", "float32[50]"};
  EXPECT_EQ(range_of("y[P] = x[i[P]]", {x}), std::pair(0, 49));
  EXPECT_EQ(range_of("y[P] = x[i[P]] + z[i[P]]", {x, {"z", "float32[7]"}}), std::pair(0, 6));
  EXPECT_EQ(range_of("y[P] +=! x[i[P] * 4 + K] where K in 4", {x}), std::pair(0, 11));
  EXPECT_EQ(range_of("j[P] = i[P] + 10; y[P] = x[j[P]]", {x}), std::pair(0, 39));
  EXPECT_EQ(range_of("y[P] = x[j[i[P]]]", {x, {"j", "int64[20]"}}), std::pair(0, 19));
  EXPECT_EQ(range_of("x[i[P]] +=. 1.0", {x}), std::pair(0, 49));
  EXPECT_EQ(range_of("y[P] = x[i[P] - 1]", {x}), std::pair(1, 50));
  EXPECT_EQ(range_of("y[P] = x[40 - i[P]]", {x}), std::pair(0, 40));
  EXPECT_EQ(range_of("y[P] = i[P] + 1", {}), std::pair(-128, 127));
}

TEST(Inputs, LoadedRangesCoverTheirAxis) {
  const Field x{"x", "float32[12]"};
  EXPECT_THAT(
      integers_of("y[R] +=! x[J] where R in 4, J in range(i[R], i[R + 1])", {x, {"i", "int32[5]"}}),
      ElementsAre(0, 3, 6, 9, 12));
  EXPECT_THAT(integers_of("y[R] +=! x[J] where J in range(0, i[R] + 1)", {x, {"i", "int32[3]"}}),
              Each(11));
}

TEST(Roofline, PicksTheNearestLevelThatFits) {
  const Machine machine{.l1_bytes = 10, .l2_bytes = 100, .l3_bytes = 1000, .threads = 2};
  std::vector<std::string_view> levels;
  for (const double bytes : {20, 21, 200, 201, 1001}) {
    levels.push_back(kLevels.at(level_for(bytes, machine)));
  }
  EXPECT_THAT(levels, ElementsAre("L1", "L2", "L2", "L3", "memory"));
  EXPECT_EQ(share_of_roofline(8, 1, 4, 4, 1), 0.5);
  EXPECT_EQ(share_of_roofline(8, 3, 4, 4, 1), 0.75);
}

TEST(Roofline, MeasuresEachUnitOfEachInstructionSet) {
  Roofline roofline;
  for (const std::string& isa : codegen::host_isas()) {
    const Machine machine = codegen::detect_machine(isa, 1);
    std::vector<Unit> units{{ir::kFloat32}, {ir::kFloat64}, {ir::kInt8}, {ir::kUInt64}};
    for (int i = 0; i < std::ssize(ir::dot_instructions()); ++i) {
      const ir::DotInstruction& dot = ir::dot_instructions()[i];
      if (machine.has(dot.feature) && dot.vector_bytes == machine.vector_bytes) {
        units.push_back({dot.sum, i});
      }
    }
    // No core comes near this. A probe would, if the compiler removed its loop.
    const auto is_possible = testing::AllOf(testing::Gt(0), testing::Lt(1e13));
    for (const Unit& unit : units) EXPECT_THAT(roofline.peak(machine, unit), is_possible);
    EXPECT_THAT(roofline.bandwidth(machine, 0), is_possible);
  }
}

TEST(Profile, GivesEachLaunchItsOwnStages) {
  Subject subject =
      subject_of("s[] +=! x[R, C]; y[R, C] = x[R, C] - s[]", {{"x", "float32[300, 200]"}});
  subject.compile({.threads = 1}, {driver::find_backend("cpu")});
  Roofline roofline;
  double flops = 0;
  const std::vector<LaunchProfile> launches = profile(subject, roofline, 0);
  for (const LaunchProfile& launch : launches) flops += launch.work.flops;
  EXPECT_NEAR(flops, 2 * 60'000, 1000);
  EXPECT_EQ(launches.back().stages.back(), "y");
  EXPECT_EQ(launches.back().work.written_bytes, 4 * 60'000);
}

}  // namespace
}  // namespace einforge::bench
