#include "frontend/compute_v1.h"

#include <gmock/gmock.h>

#include "einforge/error.h"

namespace einforge::frontend {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(ComputeV1, EvaluatesVariablesAndFStrings) {
  const ComputeV1 parsed = parse_compute_v1(R"(
    - _A, _B = 3, 5; T = "int16"; S = [_A, 2 * (_B - 1)]; # sizes
      einstein_v2("ignored", {}); \
      einstein_v2(input_dict={"m": {"dtype": T, "shape": S + ["rows:48"]},
                              "v": f"{T}[{-7 // 2 + 6}, n:{S[1]}]"},
                  exprss=f'''r[P] +=! m[P, Q, R] \
* {_B / 2}''', extra_outputs=["t"], func_name="f", comments=1, defines={});)");
  EXPECT_EQ(parsed.program, "r[P] +=! m[P, Q, R] * 2.5");
  ASSERT_EQ(parsed.inputs.size(), 2);
  EXPECT_EQ(parsed.inputs[0].name, "m");
  EXPECT_EQ(parsed.inputs[1].dtype, "int16");
  EXPECT_THAT(parsed.inputs[0].shape, ElementsAre(Dim{3}, Dim{8}, Dim{48, "rows"}));
  EXPECT_THAT(parsed.inputs[1].shape, ElementsAre(Dim{2}, Dim{8, "n"}));
  EXPECT_THAT(parsed.extra_outputs, ElementsAre("t"));
}

TEST(ComputeV1, FindsAnnotationsOutsideStrings) {
  const auto annotations = [](const std::string& tail) {
    return parse_compute_v1("- einstein_v2('## @: no', {})" + tail).annotations;
  };
  EXPECT_THAT(annotations(" ## @annotation: memcpy|plan/a,c-cuda=b"),
              ElementsAre("memcpy", "plan/a,c-cuda=b"));
  EXPECT_THAT(annotations(" ## @:"), ElementsAre());
  EXPECT_THAT(annotations(""), ElementsAre());
}

TEST(ComputeV1, RefusesWhatItWouldHaveToExecuteOrCouldNotHold) {
  std::string doubling = "- a = 'x'";
  std::string nesting = "- a = 1";
  for (int i = 0; i < 300; ++i) {
    doubling += "; a = a + a";
    nesting += "; a = [a]";
  }
  const std::vector<std::pair<std::string, std::string>> cases{
      {"einstein_v2('', {})", "must begin"},
      {"- N = 3", "never calls"},
      {"- open('f', 'w')", "never executed"},
      {"- import os", "never executed"},
      {"- x = ''.join", "never executed"},
      {"- einstein_v3('', {})", "did you mean 'einstein_v2'"},
      {"- S = 9 ** 9 ** 9 ** 9", "too large"},
      {"- a = [] * 10 ** 30", "the limit"},
      {doubling, "the limit"},
      {nesting, "too deeply"},
      {"- size = 1; b = szie", "did you mean 'size'"},
      {"- a, b = 1, 2, 3", "2 values"},
      {"- a = [1][1]", "position"},
      {"- a = f'{1:d}'", "f-string"},
      {"- einstein_v2('')", "needs 'input_dict'"},
      {"- einstein_v2(3, {})", "must be a string"},
      {"- einstein_v2('', {'x': 'float32'})", "looks like"},
      {"- einstein_v2('', {'x': {'shape': [1]}})", "describe 'x'"},
      {"- einstein_v2('', {'x': {'dtype': 'int8', 'shape': [4 / 2]}})", "'2.0' is not a dimension"},
      {"- einstein_v2('', {}, defines=['A'])", "defines= must be a dict"},
      {"- einstein_v2('', {}, defines={'A': [1]})", "a macro must be a string"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { parse_compute_v1(entry.first); },
                testing::ThrowsMessage<ProgramError>(HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace einforge::frontend
