// Printed source for every instruction set, whatever the host is, and builds with defines.

#include "driver/source.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "codegen/host.h"
#include "driver/compile.h"
#include "einforge/error.h"
#include "frontend/einsum.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/files.h"
#include "support/process.h"

namespace einforge::driver {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

graph::Graph build(const std::string& text, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs, std::vector<graph::Define> defines) {
  frontend::EinsumProgram program{.text = text, .outputs = outputs, .defines = std::move(defines)};
  for (const std::string& input : inputs) {
    program.inputs.push_back(frontend::parse_declaration(input.substr(0, 1), input.substr(2)));
  }
  return frontend::build_graph(program);
}

/// Masks, conversions, a gather, a dot product, math and extrema.
graph::Graph varied(std::vector<graph::Define> defines = {}) {
  return build(
      "p[M, N] +=! a[M, K].up_cast() * b[K, N].up_cast()\n"
      "q[P] = max(exp(h[P].up_cast()), sqrt(x[i[P]])).cast(`float16`)\n"
      "r[P] = (rfloor(h[P] / 2).cast(`float64`) if i[P] < 2 else 7.5).cast(`int8`)\n"
      "s[] argmax=! x[P]",
      {"a int8[48, 128]", "b int8[128, 64]", "h float16[21]", "i int32[21]", "x float32[37]"},
      {"p", "q", "r", "s"}, std::move(defines));
}

/// Every output, one after another, for inputs that count from 0 to 4 over and over.
std::vector<double> results(const graph::Graph& graph, const Compiled& compiled) {
  std::vector<Tensor> inputs;
  for (const graph::Port& port : graph.inputs) {
    const ir::Type type = port.buffer->type;
    std::vector<int64_t> shape;
    for (const ir::Expr& extent : port.buffer->shape) shape.push_back(graph.sample(extent));
    const Tensor& input = inputs.emplace_back(runtime::to_dlpack(type), shape);
    for (int64_t i = 0; i < runtime::element_count(input); ++i) {
      runtime::store_integer(type, input.data<char>() + (i * type.bytes()), i % 5);
    }
  }
  const std::vector<Tensor> outputs =
      compiled.kernel.call(std::vector<Argument>(inputs.begin(), inputs.end()), {});
  std::vector<double> values;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const ir::Type type = graph.outputs[k].buffer->type;
    for (int64_t i = 0; i < runtime::element_count(outputs[k]); ++i) {
      values.push_back(runtime::load_real(type, outputs[k].data<char>() + (i * type.bytes())));
    }
  }
  return values;
}

struct Target {
  std::string isa, triple, processor;
  std::string instruction;  ///< Only an intrinsic gives it.
};

class OtherMachines : public testing::TestWithParam<Target> {
 protected:
  static Finished cross_compile(const std::string& triple, const std::string& flag) {
    const graph::Graph graph = varied();
    const TemporaryFolder folder;
    const std::filesystem::path path = folder.path() / "kernel.cpp";
    AtomicFile file(path);
    file.write(print_source(draw_blueprint({graph}, codegen::baseline_machine(GetParam().isa))));
    file.commit();

    const auto clang = find_program({"clang++-19"});
    if (!clang) throw Error("install clang-19");
    return run_program({*clang, "--target=" + triple, flag, "-nostdlibinc", "-idirafter",
                        "/usr/" + triple + "/include", "-O1", "-Wall", "-Wextra", "-Werror", "-S",
                        "-o", "-", path});
  }
};

TEST_P(OtherMachines, SourceCompilesWithItsIntrinsics) {
  const Target& target = GetParam();
  const Finished finished = cross_compile(target.triple, "-march=" + target.processor);
  ASSERT_EQ(finished.status, 0) << finished.output;
  EXPECT_NE(finished.output.find(target.instruction), std::string::npos) << target.instruction;
}

// g++ 12 for Arm has none.
TEST_P(OtherMachines, SourceCompilesForArmWithoutFloat16) {
  const Finished finished = cross_compile("aarch64-linux-gnu", "-D_Float16=missing");
  EXPECT_EQ(finished.status, 0) << finished.output;
}

TEST_P(OtherMachines, SourceRunsOnTheHostToo) {
  // A define sends a program through the host's C++ compiler.
  const graph::Graph graph = varied({{"unused", "0"}});
  const Compiled printed(
      signature_of(graph),
      build_blueprint(draw_blueprint({graph}, codegen::baseline_machine(GetParam().isa)), {}));
  EXPECT_EQ(results(graph, printed),
            results(graph, *compile(find_backend("interpreter"), {graph})));
}

INSTANTIATE_TEST_SUITE_P(
    Source, OtherMachines,
    testing::Values(Target{"avx512", "x86_64-linux-gnu", "icelake-server", "vscalefps"},
                    Target{"avx2", "x86_64-linux-gnu", "alderlake", "vpdpbusd"},
                    Target{"sse2", "x86_64-linux-gnu", "x86-64", "sqrtps"},
                    Target{"neon", "aarch64-linux-gnu", "armv8.2-a+dotprod", "sdot"}),
    [](const auto& test) { return test.param.isa; });

TEST(Source, DefinesMayHaveAnyNameAndSeveralLines) {
  const graph::Graph graph =
      build("y[P] = load(x[P], P) + alias(x[P] * 0); z[] task=! x[P]", {"x float32[6]"}, {"y", "z"},
            {{"x", "10"},
             {"load(a, b)", "((a) * x + \\\n (b) +\r\n 0)"},
             {"alias", "cosf"},
             {"task(a, b)", "((a) * 2 + (b))"}});
  EXPECT_THAT(results(graph, *compile(find_backend("cpu"), {graph})),
              testing::ElementsAre(1, 12, 23, 34, 45, 6, 52));
}

TEST(Source, ABadDefineAndAMissingCompilerAreExplained) {
  const graph::Graph graph = build("y[] = f(x[0])", {"x float32[1]"}, {}, {{"f(v)", "nowhere(v)"}});
  const auto attempt = [&] { compile(find_backend("cpu"), {graph}); };
  EXPECT_THAT(attempt, ThrowsMessage<Error>(AllOf(HasSubstr("defines"), HasSubstr("nowhere"))));

  const std::string path = std::getenv("PATH");
  setenv("PATH", "/nowhere", 1);
  unsetenv("CXX");
  EXPECT_THAT(attempt, ThrowsMessage<Error>(HasSubstr("apt install g++")));
  setenv("PATH", path.c_str(), 1);
}

}  // namespace
}  // namespace einforge::driver
