#include "ir/expr.h"

#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "ir/print.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "support/error.h"

namespace einforge::ir {
namespace {

TEST(Expr, EqualStructureIsOneNode) {
  const Expr i = var("i");
  EXPECT_EQ(i * 3 + 1, i * 3 + 1);
  EXPECT_NE(i + 1, var("i") + 1);
  EXPECT_NE(real(kFloat32, 0.0), real(kFloat32, -0.0));
  EXPECT_EQ(real(kFloat32, NAN), real(kFloat32, NAN));
}

TEST(Expr, ThreadsThatMakeAndDropTheSameNodesAgree) {
  const Expr i = var("i");
  std::vector<Expr> last(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(last.size());
    for (Expr& made : last) {
      threads.emplace_back([&] {
        for (int n = 0; n < 5000; ++n) made = i * ((n % 7) + 2) + 1;
      });
    }
  }
  EXPECT_THAT(last, testing::Each(i * 3 + 1));
}

TEST(Expr, IntegerConstantsFoldByTheLanguagesRules) {
  const auto fold = [](Op op, Type type, int64_t a, int64_t b) {
    return as_int(binary(op, constant(type, a), constant(type, b)));
  };
  EXPECT_EQ(fold(Op::Add, kInt8, 127, 1), -128);
  EXPECT_EQ(fold(Op::Div, kInt32, -7, 2), -3);
  EXPECT_EQ(fold(Op::FloorDiv, kInt32, -7, 2), -4);
  EXPECT_EQ(fold(Op::FloorMod, kInt32, 7, -2), -1);
  EXPECT_EQ(fold(Op::Div, kInt32, 5, 0), 0);
  EXPECT_EQ(fold(Op::Div, kInt64, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(fold(Op::Lt, kUInt64, -1, 1), 0);
  EXPECT_EQ(fold(Op::Shr, kInt16, -8, 99), -1);
  EXPECT_EQ(fold(Op::Shl, kUInt8, 3, -1), 0);
}

TEST(Expr, SixteenBitConstantsAreRounded) {
  EXPECT_EQ(real(kFloat16, 2049)->real, 2048);
  EXPECT_EQ(real(kFloat16, 65520)->real, INFINITY);
  EXPECT_EQ(real(kFloat16, 4e-8)->real, std::ldexp(1.0, -24));
  EXPECT_EQ(real(kBFloat16, 259)->real, 260);
}

TEST(Expr, FoldingKeepsACheck) {
  const Expr checked = check(var("i"), index(4), "out of range");
  EXPECT_TRUE((checked * 0)->has_check);
}

TEST(Expr, MixedTypesAreACompilerBug) { EXPECT_THROW(real(kFloat32, 1) + index(1), InternalError); }

TEST(Traverse, ASharedNodeIsVisitedOnce) {
  const Expr x = var("x", kFloat32);
  const Expr y = var("y", kFloat32);
  Expr with_x = x;
  Expr with_y = y;
  for (int i = 0; i < 200; ++i) {  // As a tree, this has 2^200 nodes.
    with_x = with_x * with_x;
    with_y = with_y * with_y;
  }
  EXPECT_EQ(substitute(with_x, {{x, y}}), with_y);
  EXPECT_FALSE(contains(with_x, y));
  EXPECT_THAT(to_string(with_x), testing::EndsWith("..."));
}

Function scaling(const std::string& name, double factor) {
  const Buffer data = make_buffer(name, kFloat32, {index(8)});
  Function function{name, {data}, {}, var("begin"), var("end")};
  const Expr i = var(name + "_i");
  function.body = loop(i, function.begin, function.end, LoopKind::Serial,
                       store(data, {i}, load(data, {i}) * real(kFloat32, factor)));
  return function;
}

TEST(Print, CanonicalTextIgnoresNamesAndNothingElse) {
  EXPECT_EQ(canonical_text(scaling("a", 2)), canonical_text(scaling("b", 2)));
  EXPECT_NE(canonical_text(scaling("a", 2)), canonical_text(scaling("a", 2.0000002)));
}

TEST(Verify, NamesWhatIsOutOfScope) {
  const auto fails_with = [](const std::string& text) {
    return testing::ThrowsMessage<InternalError>(testing::HasSubstr(text));
  };
  const Expr i = var("i");
  const Expr n = var("n");
  const Buffer tile = make_buffer("tile", kInt32, {index(8)}, Scope::Tile);
  const Stmt write = store(tile, {i}, constant(kInt32, 1));
  const Stmt filled = loop(i, index(0), n, LoopKind::Serial, write);
  EXPECT_NO_THROW(verify(allocate(tile, filled), {n}));
  EXPECT_THAT([&] { verify(filled, {n}); }, fails_with("'tile' is used outside"));
  EXPECT_THAT([&] { verify(allocate(tile, seq({filled, write})), {n}); },
              fails_with("'i' is used outside"));
  EXPECT_THAT([&] { verify(allocate(tile, filled), {n, i}); }, fails_with("'i' is bound twice"));
  EXPECT_THAT([&] { verify(loop(i, index(0), n, LoopKind::Unrolled, write), {n}); },
              fails_with("constant bounds"));
}

TEST(Print, StatementsReadAsScript) {
  EXPECT_EQ(to_string(scaling("a", 2).body),
            "for a_i in T.serial(begin, end):\n    a[a_i] = a[a_i] * float32(2)\n");
}

}  // namespace
}  // namespace einforge::ir
