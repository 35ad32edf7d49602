// The search, against a made-up machine whose times are known. Nothing here is compiled or timed.

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <map>

#include "driver/blueprint.h"
#include "driver/table.h"
#include "plan/plan.h"
#include "programs.h"
#include "support/files.h"
#include "support/log.h"
#include "support/process.h"
#include "tune/tune.h"

namespace einforge::tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Plans fall into classes by their hashes.
size_t class_of(const std::string& plan, size_t classes) {
  return std::hash<std::string>{}(plan) % classes;
}

struct Pretence {
  std::function<double(const std::string&)> seconds = [](const std::string& plan) {
    return 1e-3 * (0.5 + (static_cast<double>(class_of(plan, 1000)) / 1000));
  };
  std::function<std::string(const std::string&)> code = [](const std::string& plan) {
    return plan;
  };
  std::function<bool(const std::string&)> is_right = [](const std::string&) { return true; };
};

/// Its baseline always takes a millisecond.
class PretendRig final : public Rig {
 public:
  PretendRig(Pretence pretence, std::string baseline)
      : pretence_(std::move(pretence)), baseline_(std::move(baseline)) {}

  std::vector<std::string> build(const std::vector<std::string>& plans) override {
    std::vector<std::string> codes;
    for (const std::string& plan : plans)
      codes.push_back(plan == baseline_ ? "baseline" : pretence_.code(plan));
    return codes;
  }
  double time(const std::string& plan, double /*turn*/, double /*cutoff*/) override {
    return plan == baseline_ ? 1e-3 : pretence_.seconds(plan);
  }
  bool is_right(const std::string& plan) override { return pretence_.is_right(plan); }

 private:
  Pretence pretence_;
  std::string baseline_;
};

class Search : public testing::Test {
 protected:
  Search() {
    setenv("EINFORGE_CACHE_DIR", cache.path().c_str(), 1);
    settings.make_rig = [this](const Trial& trial) {
      return std::make_unique<PretendRig>(pretence, trial.baseline);
    };
  }

  [[nodiscard]] driver::Job job() const { return {graph, {}, std::nullopt, 2}; }
  Outcome run() { return search(cpu, job(), settings); }
  [[nodiscard]] std::string model_plan() const {
    return plan::to_json(driver::plan_graph(graph, driver::machine_for(job()), {}).plan);
  }
  [[nodiscard]] std::vector<Record> records() const {
    return Records(cache.path() / "records.sqlite", Records::Mode::Read).all();
  }

  const TemporaryFolder cache;
  const WarningCollector collector;
  const driver::Backend& cpu = driver::find_backend("cpu");
  graph::Graph graph = matmul();
  Pretence pretence;
  Settings settings{.trials = 30};
};

TEST_F(Search, FindsAFasterPlanAndRemembersIt) {
  EXPECT_EQ(recall(cpu, job()), std::nullopt);
  const Outcome outcome = run();
  EXPECT_EQ(outcome.progress.trials, 30);
  EXPECT_DOUBLE_EQ(outcome.progress.model_seconds, 1e-3);
  EXPECT_NEAR(outcome.progress.seconds, pretence.seconds(outcome.plan), 1e-12);
  EXPECT_LT(outcome.progress.seconds, 0.8e-3);
  EXPECT_DOUBLE_EQ(outcome.curve.front().seconds, 1e-3);
  EXPECT_EQ(recall(cpu, job()), outcome.plan);
  EXPECT_EQ(recall(cpu, {graph, {}, std::nullopt, 3}), std::nullopt);
  EXPECT_THAT(collector.warnings(), ElementsAre());
}

TEST_F(Search, KeepsTheModelsPlanWhenNothingIsFaster) {
  pretence.seconds = [](const std::string&) { return 0.995e-3; };
  EXPECT_EQ(run().plan, model_plan());
  EXPECT_EQ(recall(cpu, job()), std::nullopt);
}

TEST_F(Search, LuckyTurnsDoNotPickTheWinner) {
  // Every candidate is slower, but its first turns say otherwise.
  pretence.seconds = [turns = std::map<std::string, int>()](const std::string& plan) mutable {
    return turns[plan]++ < 3 ? 0.5e-3 : 1.1e-3;
  };
  EXPECT_EQ(run().plan, model_plan());
}

TEST_F(Search, AWrongResultNeverWins) {
  pretence.is_right = [](const std::string&) { return false; };
  const Outcome outcome = run();
  EXPECT_EQ(outcome.plan, model_plan());
  EXPECT_GT(outcome.failures, 0);
}

TEST_F(Search, MeasuresEachCodeOnce) {
  graph = graph_of("y[I] = x[I] + 1.0", {{"x", "float32[100000]"}});
  pretence.code = [](const std::string& plan) { return std::to_string(class_of(plan, 2)); };
  const Outcome outcome = run();
  EXPECT_EQ(outcome.progress.trials, 2);
  EXPECT_GT(outcome.duplicates, 0);
}

TEST_F(Search, OutlivesCandidatesThatCrash) {
  const Pretence plain;
  pretence.code = [&](const std::string& plan) {
    if (class_of(plan, 5) == 0) std::abort();
    return plan;
  };
  pretence.seconds = [&](const std::string& plan) {
    if (class_of(plan, 5) == 1) std::raise(SIGSEGV);
    return plain.seconds(plan);
  };
  const Outcome outcome = run();
  EXPECT_EQ(outcome.progress.trials, 30);
  EXPECT_GT(outcome.failures, 1);
  EXPECT_GT(class_of(outcome.plan, 5), 1);
  EXPECT_LT(outcome.progress.seconds, 1e-3);
}

TEST_F(Search, OutlivesACandidateThatHangs) {
  const std::filesystem::path mark = cache.path() / "has hung";
  pretence.seconds = [&](const std::string&) {
    if (std::filesystem::exists(mark)) return 0.5e-3;
    std::ofstream(mark) << "once";
    while (true) pause();
  };
  const Outcome outcome = run();
  EXPECT_EQ(outcome.failures, 1);
  EXPECT_DOUBLE_EQ(outcome.progress.seconds, 0.5e-3);
}

TEST_F(Search, EndsWithItsTimeEvenIfTheBaselineHangs) {
  settings = {.seconds = 0.2, .make_rig = [](const Trial&) -> std::unique_ptr<Rig> {
                while (true) pause();
              }};
  EXPECT_EQ(run().plan, model_plan());
  EXPECT_THAT(collector.warnings(), ElementsAre(HasSubstr("the time ran out")));
  EXPECT_THAT(records(), ElementsAre());
}

TEST_F(Search, DropsWhatPassesTheTimeout) {
  settings.run_timeout = 1e-4;
  EXPECT_EQ(run().progress.trials, 0);
  EXPECT_THAT(collector.warnings(), ElementsAre(HasSubstr("past the timeout")));
}

TEST_F(Search, CtrlCKeepsTheBestSoFar) {
  std::signal(SIGINT, SIG_DFL);
  std::string best;
  settings.trials = 1000;
  settings.on_round = [&](const Progress& progress, const std::function<std::string()>& plan) {
    if (!best.empty() || progress.seconds >= progress.model_seconds) return;
    best = plan();
    std::raise(SIGINT);
  };
  const Outcome outcome = run();
  EXPECT_TRUE(outcome.interrupted);
  EXPECT_EQ(outcome.plan, best);
  EXPECT_EQ(recall(cpu, job()), best);
  EXPECT_EQ(std::signal(SIGINT, SIG_DFL), SIG_DFL);
  EXPECT_THAT(collector.warnings(), ElementsAre(HasSubstr("interrupted")));
}

TEST_F(Search, ASearchThatIsCutShortKeepsTheRecord) {
  const std::string best = run().plan;
  ASSERT_NE(best, model_plan());
  const std::vector<Record> before = records();
  pretence.seconds = [](const std::string&) -> double {
    while (true) pause();
  };
  settings.seconds = 0.3;
  EXPECT_EQ(run().plan, best);
  EXPECT_EQ(records(), before);
}

TEST_F(Search, TheRecordOfAWholeProgramIsMeasuredBeforeItIsReplaced) {
  graph = graph_of("p[M, N] +=! a[M, K] * a[K, N]; q[M, N] +=! p[M, K] * p[K, N]",
                   {{"a", "float32[512, 512]"}});
  settings.trials = 100;
  const Outcome first = run();
  ASSERT_NE(first.plan, model_plan());
  for (const int64_t trials : {3, 4}) {  // The groups get three.
    settings.trials = trials;
    EXPECT_EQ(run().plan, first.plan);
    EXPECT_EQ(recall(cpu, job()), first.plan);
  }
}

TEST_F(Search, StartsFromTheRecordOfASimilarGroup) {
  const auto prefetches = [](const std::string& plan) {
    return plan::plan_from_json(plan).run.back().registers.prefetch_bytes > 0;
  };
  pretence.seconds = [&](const std::string& plan) { return prefetches(plan) ? 0.5e-3 : 2e-3; };
  graph = matmul(1536);
  settings.trials = 100;
  ASSERT_TRUE(prefetches(run().plan));
  graph = matmul(1800);
  ASSERT_FALSE(prefetches(model_plan()));
  settings.trials = 1;
  EXPECT_TRUE(prefetches(run().plan));
}

TEST_F(Search, LeavesTheRecordsAloneWhenAsked) {
  settings.commit.reset();
  EXPECT_NE(run().plan, model_plan());
  EXPECT_THAT(records(), ElementsAre());
}

TEST_F(Search, DamagedRecordsCostOneWarningAndAreLeftAsTheyAre) {
  const std::string rubbish(5000, 'x');
  std::ofstream(cache.path() / "records.sqlite") << rubbish;
  EXPECT_NE(run().plan, model_plan());
  EXPECT_THAT(collector.warnings(), ElementsAre(HasSubstr("records.sqlite")));
  EXPECT_EQ(read_file(cache.path() / "records.sqlite", 1 << 20), rubbish);
}

TEST_F(Search, TunesRepeatedGroupsOnceAndThenTheWhole) {
  const std::string type = "float32[512, 512]";
  graph = graph_of(
      "p[M, N] +=! a[M, K] * a[K, N]; q[M, N] +=! p[M, K] * p[K, N]; r[M, N] +=! q[M, K] * q[K, N]",
      {{"a", type}});
  const Outcome outcome = run();
  EXPECT_EQ(outcome.progress.trials, 30);
  EXPECT_EQ(records().size(), 2);
  EXPECT_EQ(recall(cpu, job()), outcome.plan);
}

TEST_F(Search, SeveralSizesGiveATableThatKeepsOtherArchitectures) {
  graph = graph_of("y[M, N] +=! a[M, K] * b[K, N]",
                   {{"a", "float32[rows:32, 64]"}, {"b", "float32[64, 64]"}});
  const std::string earlier = driver::to_json({"rows", {{"another", {{0, 7, "{}"}}}}});
  const Outcome outcome = search_sizes(cpu, job(), settings, "rows", {400, 1, 100, 100}, earlier);
  const driver::Table table = driver::table_from_json(outcome.plan);
  EXPECT_EQ(table.architectures.at("another").at(0).sample, 7);
  const auto& rows = table.architectures.at(driver::machine_for(job()).isa);
  const auto row = [](int64_t most, int64_t sample) {
    return testing::FieldsAre(most, sample, testing::_);
  };
  EXPECT_THAT(rows, ElementsAre(row(10, 1), row(200, 100), row(INT64_MAX, 400)));
  EXPECT_THAT([&] { search_sizes(cpu, job(), settings, "row", {1}, {}); },
              testing::ThrowsMessage<Error>(HasSubstr("did you mean 'rows'")));
}

TEST_F(Search, TheRowsOfATableShareOnePackedCopy) {
  graph = graph_of("y[M, N] +=! x[M, K] * w[N, K]", {{"x", "float32[rows:32, 64]"}},
                   {{"w", "float32[192, 64]"}});
  const Tensor weights({kDLFloat, 32, 1}, std::array<int64_t, 2>{192, 64});
  std::fill_n(weights.data<float>(), 192 * 64, 1.0F);
  // Any width of panel may win. With no panels there would be no copy to share.
  pretence.seconds = [by_chance = pretence.seconds](const std::string& plan) {
    return by_chance(plan) + (plan.find("w.packed") == std::string::npos ? 1 : 0);
  };
  driver::Job weighted{graph, {&weights.view(), 1}, std::nullopt, 2};
  driver::Table table = driver::table_from_json(
      search_sizes(cpu, weighted, settings, "rows", {1, 40, 2000}, {}).plan);
  // Neighbours may have found the same plan, and would then be one variant.
  int distance = 0;
  for (driver::TableRow& row : table.architectures.begin()->second) {
    plan::Plan distinct = plan::plan_from_json(row.plan);
    distinct.run.back().registers.prefetch_bytes = distance += 64;
    row.plan = plan::to_json(distinct);
  }
  weighted.plan = driver::to_json(table);
  const driver::Built built = driver::build_for_cpu(weighted);
  const std::vector<driver::Variant>& variants = built.blueprint->variants;
  ASSERT_GE(variants.size(), 2);  // Neighbours with one plan are one variant.
  for (const driver::Variant& variant : variants) {
    EXPECT_EQ(variant.constants, variants.back().constants);
  }
}

TEST(ProgressBar, HasFiftyColumns) {
  EXPECT_EQ(progress_bar(0.5), "[" + std::string(25, '#') + std::string(25, ' ') + "]  50%");
}

}  // namespace
}  // namespace einforge::tune
