// What the model's plans must achieve on any machine. Nothing here is run or timed.

#include <gmock/gmock.h>

#include <map>
#include <regex>

#include "codegen/host.h"
#include "codegen/native.h"
#include "driver/pipeline.h"
#include "frontend/einsum.h"
#include "ir/traverse.h"
#include "lower/lower.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using Tensors = std::vector<std::pair<std::string, std::string>>;

const std::string kMatmul = "y[M, N] +=! a[M, K] * b[K, N]";
const std::string kAttention =
    "s[H, I, J] +=! q[H, I, D] * k[H, J, D]; m[H, I] >=! s[H, I, J];"
    "e[H, I, J] = exp(s[H, I, J] - m[H, I]); z[H, I] +=! e[H, I, J];"
    "p[H, I, J] = e[H, I, J] / z[H, I]; y[H, I, D] +=! p[H, I, J] * v[H, J, D]";

class Planner : public testing::TestWithParam<std::string> {
 protected:
  Planner() { machine.threads = 4; }

  void build(const std::string& text, const Tensors& inputs, const Tensors& constants = {},
             const std::optional<std::string>& hint = {},
             const std::vector<std::string>& outputs = {}) {
    frontend::EinsumProgram source{.text = text, .outputs = outputs};
    for (const auto& [name, type] : inputs)
      source.inputs.push_back(frontend::parse_declaration(name, type));
    for (const auto& [name, type] : constants)
      source.constants.push_back(frontend::parse_declaration(name, type));
    planned = driver::plan_graph(frontend::build_graph(source), machine, hint);
    program = lower::lower(planned.module, machine, lower::ArgumentLayout::Dense);
  }

  [[nodiscard]] int64_t scratch_bytes() const {
    int64_t shared = 0;
    int64_t own = 0;
    for (const ir::Expr& bytes : program.run.shared_bytes) shared += planned.graph.sample(bytes);
    for (const ir::Launch& launch : program.run.launches) {
      int64_t sum = 0;
      for (const ir::Expr& bytes : launch.private_bytes) sum += planned.graph.sample(bytes);
      own = std::max(own, sum);
    }
    return shared + (own * machine.threads);
  }

  /// Whether every tensor access of a call is a broadcast or a run of neighbours.
  [[nodiscard]] bool has_no_gathers() const {
    bool found = false;
    for (const ir::Launch& launch : program.run.launches) {
      const ir::Stmt& body = program.functions[launch.function].body;
      const auto note = [&](const ir::Expr& index) {
        found |=
            index.type().is_vector() && (index.op() != ir::Op::Ramp || !ir::is_const(index[1], 1));
      };
      ir::visit(ir::exprs_of(body), [&](const ir::Expr& e) {
        if (e->buffer) note(e[0]);
        return true;
      });
      ir::visit(body, [&](const ir::Stmt& stmt) {
        if (const auto* write = ir::as<ir::Store>(stmt)) note(write->indices[0]);
      });
    }
    return !found;
  }

  [[nodiscard]] std::string assembly() const {
    return codegen::compile_assembly(program.functions, machine);
  }

  Machine machine = codegen::baseline_machine(GetParam());
  driver::Planned planned;
  ir::Program program;
};

INSTANTIATE_TEST_SUITE_P(Isas, Planner, testing::Values("avx512", "avx2", "neon"),
                         [](const auto& test) { return test.param; });

TEST_P(Planner, AProductFillsTheRegistersWithVectorFmas) {
  build(kMatmul, {{"a", "float32[601, 700]"}, {"b", "float32[700, 803]"}});
  const plan::RegisterTile& tile = planned.plan.run.at(0).registers;
  EXPECT_EQ(tile.lanes * 4, machine.vector_bytes);
  EXPECT_THAT(tile.vectors * tile.rows.at(0).size,
              testing::AllOf(testing::Gt(machine.vector_registers / 2),
                             testing::Lt(machine.vector_registers)));
  const std::map<std::string, std::string> fma{
      {"avx512", "vfmadd...ps.*zmm"}, {"avx2", "vfmadd...ps.*ymm"}, {"neon", "fmla.*4s"}};
  EXPECT_THAT(assembly(), ContainsRegex(fma.at(GetParam())));
  EXPECT_TRUE(has_no_gathers()) << planned.explanation;
}

TEST_P(Planner, AProductTakesSeveralStepsATurnAndSpillsNoVector) {
  build(kMatmul, {{"a", "float32[384, 384]"}}, {{"b", "float32[384, 384]"}});
  EXPECT_GT(planned.plan.run.back().registers.steps, 1);
  program.functions = {program.functions.at(program.run.launches.back().function)};
  EXPECT_THAT(assembly(), Not(ContainsRegex("[yz]mm[0-9]+, -?[0-9]*[(]%rsp|str\tq[0-9]+, .sp")));
}

TEST_P(Planner, AnInterleavedSourceIsReadOnceForAllItsPlanes) {
  build("y[C, H, W] = x[H, W, C] * 0.5", {{"x", "float32[700, 1200, 3]"}});
  EXPECT_THAT(planned.explanation, HasSubstr("register tile 3 C x"));
}

TEST_P(Planner, ConstantsArePackedOnceAndEpiloguesFused) {
  build("t[M, N] +=! x[M, K] * w[N, K]; y[M, N] = max(t[M, N] + b[N], 0.0)",
        {{"x", "float32[rows:64, 512]"}}, {{"w", "float32[1000, 512]"}, {"b", "float32[1000]"}});
  EXPECT_EQ(program.prepare.launches.size(), 1);
  EXPECT_EQ(program.run.launches.size(), 1);
  EXPECT_EQ(scratch_bytes(), 0);
  EXPECT_TRUE(has_no_gathers()) << planned.explanation;
}

TEST_P(Planner, ByteProductsUseTheDotInstruction) {
  build("y[M, N] +=! x[M, K].cast(`int32`) * w[K, N].cast(`int32`)", {{"x", "int8[64, 510]"}},
        {{"w", "int8[510, 256]"}});
  EXPECT_THAT(assembly(), ContainsRegex("vpdpbusd|sdot"));
}

TEST_P(Planner, BFloat16ProductsUseTheDotInstructionWhereItIsFast) {
  if (GetParam() == "avx2") return;
  machine.features.emplace_back(GetParam() == "neon" ? "bf16" : "avx512bf16");
  const auto code = [&] {
    build("y[M, N] +=! x[M, K] * w[N, K]", {{"x", "bfloat16[64, 511]"}},
          {{"w", "bfloat16[256, 511]"}});
    EXPECT_TRUE(has_no_gathers()) << planned.explanation;
    return assembly();
  };
  if (GetParam() == "avx512") {
    EXPECT_THAT(code(), Not(HasSubstr("vdpbf16ps")));
    machine.cpu = "znver4";
  }
  EXPECT_THAT(code(), ContainsRegex("vdpbf16ps|bfdot"));
}

TEST_P(Planner, WinogradIsOneLaunchAndOnlyForManyChannels) {
  const std::string convolution =
      "y[F, H, W] +=! x[C, H + R, W + S] * w[F, C, R, S] where H in 56, W in 56";
  build(convolution, {{"x", "float32[64, 58, 58]"}}, {{"w", "float32[64, 64, 3, 3]"}});
  EXPECT_THAT(planned.explanation, HasSubstr("Winograd"));
  EXPECT_EQ(program.run.launches.size(), 1) << planned.explanation;
  EXPECT_THAT(planned.explanation, Not(HasSubstr("scalar")));
  build(convolution, {{"x", "float32[3, 58, 58]"}}, {{"w", "float32[64, 3, 3, 3]"}});
  EXPECT_THAT(planned.explanation, Not(HasSubstr("Winograd")));
}

TEST_P(Planner, OnlyHugeOutputsThatNothingReadsAreStreamed) {
  const auto streams = [&](const std::string& text, const std::string& type,
                           const std::vector<std::string>& outputs = {}) {
    build(text, {{"x", type}}, {}, {}, outputs);
    return !planned.module.streamed.empty();
  };
  const std::string scale = "y[R, C] = x[R, C] * 2.0";
  EXPECT_FALSE(streams(scale, "float32[1000, 1000]"));
  EXPECT_FALSE(streams(scale + "; s[C] +=! y[R, C]", "float32[9000, 9000]", {"y", "s"}));
  ASSERT_TRUE(streams(scale, "float32[9000, 9000]"));
  EXPECT_THAT(assembly(), ContainsRegex(GetParam() == "neon" ? "stnp" : "movnt.*sfence"));
}

TEST_P(Planner, ConvolutionsAndTranspositionsNeedNoGathers) {
  build(
      "y[F, H, W] +=! x[C, H * 2 + R - 1, W * 2 + S - 1].when([H * 2 + R >= 1, W * 2 + S >= 1], "
      "0.0)"
      " * w[F, C, R, S] where H in 28, W in 28",
      {{"x", "float32[40, 56, 56]"}}, {{"w", "float32[96, 40, 3, 3]"}});
  EXPECT_TRUE(has_no_gathers()) << planned.explanation;
  build("y[C, R] = x[R, C] + z[C, R]", {{"x", "float32[300, 502]"}, {"z", "float32[502, 300]"}});
  EXPECT_TRUE(has_no_gathers()) << planned.explanation;
}

TEST_P(Planner, AMaskedTailBroadcastsWhatItsLanesShare) {
  build("y[C, W] +=! x[C, W + T] * w[C, T] where W in 61",
        {{"x", "float32[100, 65]"}, {"w", "float32[100, 5]"}});
  EXPECT_TRUE(has_no_gathers()) << planned.explanation;
}

TEST_P(Planner, LongAttentionIsOneLaunchWithLittleScratch) {
  const std::string type = "float32[8, 8192, 64]";
  build(kAttention, {{"q", type}, {"k", type}, {"v", type}});
  EXPECT_THAT(planned.explanation, ContainsRegex("online: reduction, register tile [0-9]+ D,"));
  EXPECT_EQ(program.run.launches.size(), 1);
  EXPECT_LT(scratch_bytes(), 8 << 20);
}

TEST_P(Planner, AttentionPacksItsKeysAndValuesOnce) {
  machine.l2_bytes = 512 << 10;
  machine.l3_bytes = 32 << 20;
  const std::string type = "float32[6, 1500, 64]";
  build(kAttention, {{"q", type}, {"k", type}, {"v", type}});
  EXPECT_THAT(planned.explanation, HasSubstr("\n  k.packed:"));
  EXPECT_THAT(planned.explanation, HasSubstr("\n  v.packed:"));
  EXPECT_EQ(program.run.launches.size(), 3) << planned.explanation;
}

TEST_P(Planner, AProductByItselfPacksAsItGoes) {
  build(kMatmul, {{"a", "float32[1000, 1000]"}, {"b", "float32[1000, 1000]"}});
  EXPECT_EQ(program.run.launches.size(), 1) << planned.explanation;
}

TEST_P(Planner, GatheredRowsAreTakenOneAtATime) {
  build("y[B, D] +=! table[ids[B, L], D]", {{"ids", "int32[300, 50]"}},
        {{"table", "float32[9000, 256]"}});
  EXPECT_THAT(planned.explanation, ContainsRegex("register tile [0-9]+ D, vectors"));
}

TEST_P(Planner, AttentionInOtherFormsIsFusedToo) {
  const std::string masked =
      std::regex_replace(kAttention, std::regex(R"(s(\[H, I, J\] \+=![^;]*;))"),
                         "r$1 s[H, I, J] = r[H, I, J] if J <= I else float(`-inf`);");
  const std::string cached = "k[H, at[T], D] =. fresh[H, T, D];" + kAttention;
  for (const int threads : {2, 64}) {
    machine.threads = threads;
    for (const auto& [text, type] : Tensors{{kAttention, "float32[8, n:4096, 64]"},
                                            {kAttention, "float16[8, 8192, 64]"},
                                            {kAttention, "float32[h:8, n:8192, d:64]"},
                                            {masked, "float32[8, 8192, 64]"},
                                            {cached, "float32[8, 8192, 64]"}}) {
      build(text, {{"q", type},
                   {"k", type},
                   {"v", type},
                   {"at", "int32[4]"},
                   {"fresh", "float32[8, 4, 64]"}});
      EXPECT_LT(scratch_bytes(), (threads + 30) * (2 << 20)) << type << planned.explanation;
    }
  }
}

TEST_P(Planner, SiblingsShareTheirProducersTile) {
  build("d[I, J] +=! a[I, K] * a[J, K]; near[I] <=! d[I, J]; which[I] argmin=! d[I, J]",
        {{"a", "float32[20000, 32]"}}, {}, {}, {"near", "which"});
  ASSERT_EQ(program.run.launches.size(), 2);
  EXPECT_EQ(program.run.launches[0].label, "a.packed");
  EXPECT_LT(scratch_bytes(), 16 << 20);
}

TEST_P(Planner, ASizeBeyondItsSampleGetsThreads) {
  for (const std::string text : {"y[R, C] = x[R, C] * 2.0", "y[] +=! x[R, C]"}) {
    build(text, {{"x", "float32[rows:4, 300]"}});
    const ir::Launch& first = program.run.launches.at(0);
    EXPECT_TRUE(first.parallel);
    EXPECT_EQ(planned.graph.sample(first.tasks), 1);
    planned.graph.sizes[0].sample = 100000;
    EXPECT_GT(planned.graph.sample(first.tasks), 16);
  }
}

TEST_P(Planner, ATotalNeverStoresItsLargeOperand) {
  build("d[I, J] +=! a[I, K] * a[J, K]; y[] +=! tanh(d[I, J])", {{"a", "float32[16384, 64]"}});
  EXPECT_LT(scratch_bytes(), 16 << 20);
}

TEST_P(Planner, ThreadsGetEnoughTasksAndTinyWorkGetsNone) {
  machine.threads = 64;
  const std::string big = "float32[2048, 2048]";
  for (const std::string& text :
       {kMatmul, std::string("y[] +=! a[M, K] * b[M, K]"), std::string("y[K] +=! a[M, K]")}) {
    build(text, {{"a", big}, {"b", big}});
    const ir::Launch& first = program.run.launches.at(0);
    EXPECT_TRUE(first.parallel) << text;
    EXPECT_GE(planned.graph.sample(first.tasks), 56) << text;
  }
  build(kMatmul, {{"a", "float32[8, 8]"}, {"b", "float32[8, 8]"}});
  EXPECT_FALSE(program.run.launches.at(0).parallel);
}

TEST_P(Planner, IdenticalLayersShareCodeAndScratch) {
  std::string text;
  for (int i = 1; i <= 12; ++i)
    text += fmt::format("t{}[M, N] +=! t{}[K, M] * w[K, N]\n", i, i - 1);
  build(text, {{"t0", "float32[512, 512]"}, {"w", "float32[512, 512]"}});
  EXPECT_GE(program.run.launches.size(), 6);
  // A pack and a product, and each again for an argument, whose rows are not padded as scratch's
  // are.
  EXPECT_LE(program.functions.size(), 4);
  EXPECT_LE(program.run.shared_bytes.size(), 2);
}

TEST_P(Planner, APlanThatDoesNotFitIsReplacedWithAWarning) {
  const Tensors inputs{{"a", "float32[64, 64]"}, {"b", "float32[64, 64]"}};
  build("z[M] +=! a[M, K]", inputs);
  const std::string other = plan::to_json(planned.plan);
  build(kMatmul, inputs);
  const std::string own = plan::to_json(planned.plan);
  plan::Plan wide = planned.plan;
  wide.run[0].registers.lanes = 5;
  for (const std::string& hint :
       {other, plan::to_json(wide), own.substr(0, own.size() / 2), std::string("[]"),
        std::string(R"({"version": 99})"), std::string(100000, '[')}) {
    const WarningCollector collector;
    build(kMatmul, inputs, {}, hint);
    EXPECT_THAT(collector.warnings(), testing::ElementsAre(HasSubstr("does not fit")));
    EXPECT_EQ(plan::to_json(planned.plan), own);
  }
}

TEST_P(Planner, TheExplanationCountsTheWork) {
  build("t[M, N] +=! a[M, K] * b[K, N]; y[M, N] = t[M, N] + 1.0",
        {{"a", "float32[500, 1000]"}, {"b", "float32[1000, 250]"}});
  EXPECT_THAT(planned.explanation, testing::AllOf(HasSubstr("250 MFLOP"), HasSubstr("3 MB"),
                                                  HasSubstr("500 kB"), HasSubstr("never stored: t"),
                                                  HasSubstr("packed"), Not(HasSubstr("scalar"))));
}

}  // namespace
}  // namespace einforge
