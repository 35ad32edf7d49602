#include "frontend/parser.h"

#include <gmock/gmock.h>

#include "frontend/limits.h"

namespace einforge::frontend {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string show(const Node& node) {
  if (node.kind == NodeKind::Number) return to_string(node.number);
  if (node.kind == NodeKind::String) return "'" + node.text + "'";
  if (node.kind == NodeKind::Name) return node.text;
  std::string text = node.kind == NodeKind::Compare ? "chain" : node.text;
  for (const Node& child : node.children) text += " " + show(child);
  return "{" + text + "}";
}

std::string parse(std::string_view text, LineBreaks line_breaks = LineBreaks::EndExpressions) {
  const Source source(text);
  return show(Parser(source, source.whole(), line_breaks).expression());
}

std::string repeated(std::string_view piece, int count) {
  std::string text;
  for (; count > 0; --count) text += piece;
  return text;
}

TEST(Parser, FollowsPythonsPrecedence) {
  EXPECT_EQ(parse("a - b - c * d"), "{- {- a b} {* c d}}");
  EXPECT_EQ(parse("-a ** -b ** c"), "{- {** a {- {** b c}}}}");
  EXPECT_EQ(parse("a | b & c << d + e"), "{| a {& b {<< c {+ d e}}}}");
  EXPECT_EQ(parse("not a < b <= c and d or e"), "{or {and {not {chain a {< b} {<= c}}} d} e}");
  EXPECT_EQ(parse("a if b else c if d else e"), "{if a b {if c d e}}");
  EXPECT_EQ(parse("-t[P] .f(x, k=(1,))"), "{- {( {f {[ t P}} x {k {( 1}}}}");
}

TEST(Parser, ReadsPythonsLiterals) {
  EXPECT_EQ(parse("[0x1f, 0b11, 0o17, 1_000, .5, 2.5e-01, 1e999, 1e-999, 0xE-1, True]"),
            "{[ 31 3 15 1000 0.5 0.25 inf 0.0 {- 14 1} 1}");
  EXPECT_EQ(parse(R"('a\n' "\x41\q" `c` r'\n' """'\
""")"),
            "'a\nA\\qc\\n''");
  EXPECT_EQ(parse("f'{{{a + 1}}}'"), "{ '{' {+ a 1} '}'}");
}

TEST(Parser, EndsAnExpressionAtALineBreakOnlyWhereAsked) {
  EXPECT_EQ(parse("a\n+ b"), "a");
  EXPECT_EQ(parse("(a # note\n+ b) \\\n* c"), "{* {+ a b} c}");
  EXPECT_EQ(parse("a\n+ b\nor[P] = c", LineBreaks::AreSpaces), "{+ a b}");
}

TEST(Parser, PointsAtTheCharacter) {
  try {
    parse("(größe +\n\tö − 1)");
    FAIL();
  } catch (const ProgramError& error) {
    EXPECT_EQ(error.line(), 2);
    EXPECT_EQ(error.column(), 4);
    EXPECT_STREQ(error.what(),
                 "line 2, column 4: unexpected character '−' (U+2212)\n   ö − 1)\n     ^");
  }
}

TEST(Parser, ShowsOnlyPartOfALongLine) {
  EXPECT_THAT([] { parse(repeated("a + ", 500) + "$" + repeated(" + a", 500)); },
              ThrowsMessage<ProgramError>(testing::SizeIs(testing::Lt(400))));
}

TEST(Parser, RefusesEveryKindOfEndlessNesting) {
  for (const std::string_view piece :
       {"(", "[", "{", "-", "not ", "f(", "t[", "a ** ", "a if b else "}) {
    EXPECT_THAT([&] { parse(repeated(piece, 100'000) + "a"); },
                ThrowsMessage<ProgramError>(HasSubstr("nested too deeply")));
  }
  for (const std::string_view piece : {" + a", ".f", "[0]", "()", " and a"}) {
    EXPECT_THAT([&] { parse("a" + repeated(piece, 100'000)); },
                ThrowsMessage<ProgramError>(HasSubstr("chains more than")));
  }
  EXPECT_THAT([] { parse(std::string(kMaxTextBytes + 1, ' ')); },
              ThrowsMessage<ProgramError>(HasSubstr("limit")));
}

TEST(Number, FoldsAsPythonDoes) {
  const auto folded = [](std::string_view a, std::string_view op, std::string_view b) {
    return to_string(fold(op, parse_number(a), parse_number(b)));
  };
  EXPECT_EQ(folded("7", "/", "2"), "3.5");
  EXPECT_EQ(folded("-7", "//", "2"), "-4");
  EXPECT_EQ(folded("7", "%", "-2"), "-1");
  EXPECT_EQ(folded("-7.5", "//", "2"), "-4.0");
  EXPECT_EQ(folded("2", "**", "64"), "18446744073709551616");
  EXPECT_EQ(folded("2", "**", "-1"), "0.5");
  EXPECT_EQ(folded("-1", "**", "0xffffffffffffffffff"), "-1");
  EXPECT_EQ(folded("-5", ">>", "1000"), "-1");
  EXPECT_EQ(folded("0", "or", "2.5"), "2.5");
  EXPECT_THROW(folded("9", "**", "387420489"), Mistake);
  EXPECT_THROW(folded("1", "<<", "1000"), Mistake);
  EXPECT_THROW(folded("1", "%", "0"), Mistake);
  EXPECT_THROW(folded("1.5", "&", "1"), Mistake);
}

}  // namespace
}  // namespace einforge::frontend
