// How calls of C macros reach the Graph, and what cannot run them.

#include <gmock/gmock.h>

#include <string>

#include "driver/compile.h"
#include "einforge/error.h"
#include "frontend/einsum.h"

namespace einforge::driver {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

graph::Graph build(const std::string& text) {
  return frontend::build_graph({.text = text,
                                .inputs = {frontend::parse_declaration("x", "float32[4]"),
                                           frontend::parse_declaration("ids", "int16[4]")},
                                .defines = {{"twice(v)", "(2 * (v))"},
                                            {"mix(a, b)", "((a) + (b) / 2)"},
                                            {"first(a, ...)", "(a)"},
                                            {"alias", "sinhf"}},
                                .debug = true});
}

ir::Expr result_of(const std::string& text) { return build(text).stages.back().results[0]; }

TEST(Defines, AreCalledWithEachArgumentsOwnDtype) {
  const ir::Expr call = result_of("y[P] = mix(ids[P], x[P])");
  EXPECT_EQ(call.op(), ir::Op::Call);
  EXPECT_EQ(call->name, "mix");
  EXPECT_EQ(call.type(), ir::kInt16);
  EXPECT_EQ(call[1].type(), ir::kFloat32);
  EXPECT_EQ(result_of("y[P] = ids[P].call(`twice`, [], `float64`)").type(), ir::kFloat64);
  EXPECT_EQ(result_of("y[P] = f_op(`alias`, x[P])")->name, "alias");
  EXPECT_EQ(result_of("y[P] = first(x[P], 1, P)")->args.size(), 3);
  EXPECT_EQ(build("y[] mix=! x[P]").stages[0].reducer.combine[0]->name, "mix");
  EXPECT_EQ(build("y[P] = x[P]").defines.size(), 4);
}

TEST(Defines, MistakesAreNamed) {
  const auto refused = [](const std::string& text, const std::string& message) {
    EXPECT_THAT([&] { build(text); }, ThrowsMessage<ProgramError>(HasSubstr(message)));
  };
  refused("y[P] = mix(x[P])", "the macro 'mix(a, b)' takes 2 argument(s), but has 1");
  refused("y[] twice=! x[P]", "the macro 'twice(v)' takes 1 argument(s), but has 2");
  refused("y[P] = alias() + x[P]", "'alias' needs an argument");
  refused("y[P] = twise(x[P])", "'twice'");
}

TEST(Defines, TheReferenceRefusesThoseThatAreCalled) {
  const auto interpret = [](const std::string& text) {
    return [text] { compile(find_backend("interpreter"), {.graph = build(text), .debug = true}); };
  };
  EXPECT_NO_THROW(interpret("y[P] = sinh(x[P])")());
  EXPECT_THAT(interpret("y[P] = twice(x[P])"),
              ThrowsMessage<Error>(HasSubstr("'y', which calls the C macro 'twice'")));
  EXPECT_THAT(interpret("y[] mix=! x[P]"), ThrowsMessage<Error>(HasSubstr("C macro 'mix'")));
  EXPECT_THAT(interpret("y[P] = print(twice(x[P]))"),
              ThrowsMessage<Error>(HasSubstr("assign its result to a tensor")));
}

TEST(Origin, HasTheLineOfEachStatement) {
  const graph::Origin origin =
      build("# note\r\na[P] = x[P]; b[P] = a[P]\r\n\r\nc[] +=! b[P]").origin;
  EXPECT_THAT(origin.lines, ElementsAre(Pair("a", 2), Pair("b", 2), Pair("c", 4)));
  EXPECT_EQ(origin.text, "# note\na[P] = x[P]; b[P] = a[P]\n\nc[] +=! b[P]");
}

}  // namespace
}  // namespace einforge::driver
