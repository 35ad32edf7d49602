#include "frontend/einsum.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <iterator>
#include <random>
#include <sstream>

#include "einforge/error.h"
#include "ir/traverse.h"

namespace einforge::frontend {
namespace {

using ir::Op;
using testing::ElementsAre;

graph::Graph build(const std::string& text) {
  return build_graph(
      {text,
       {parse_declaration("x", "float32[8, 8]"), parse_declaration("v", "float32[n:8]"),
        parse_declaration("ids", "int32[8]"), parse_declaration("bytes", "uint8[8]"),
        parse_declaration("table", "float16[256]")}});
}

size_t count(const graph::Graph& graph, Op op) {
  return ir::collect(graph.stages.back().exprs(), op).size();
}

TEST(Einsum, KeepsSubscriptsAndConditionsFreeOfCasts) {
  const graph::Graph graph = build(
      "y[P] +=! x[P // 2, P * 2 + K - 1].when([(P * 2 + K >= 1) & ~(P * 2 + K > 8)], 0) "
      "where P in 5, K in 3");
  EXPECT_EQ(count(graph, Op::Cast), 0);
  EXPECT_EQ(count(graph, Op::FloorDiv), 1);
  EXPECT_EQ(count(graph, Op::Guard), 1);
}

TEST(Einsum, ChecksOnlyWhatTheDataDecides) {
  for (const char* text : {
           "y[P] = table[bytes[P]]",
           "y[P] = v[P - 1] if P > 0 else v[n - 1] where P in n",
           "y[P] +=! v[P * 2 + K] where P in (n - 3) // 2 + 1, K in 3",
           "y[P] = v[(P + 1) % n] where P in n",
           "y[P] = v[P // n] * v[P % n] where P in n * n",
           "y[P] = v[min(abs(P - 3), n - 1)] where P in 20",
           "y[P] +=! x[P, J] where J in range(max(P - 2, 0), P + 1)",
           "y[P] +=! x[P, J] where J in min(ids[P], 8)",
           "y[P] = v[ids[P]].when([ids[P] >= 0, ids[P] < n], 0)",
           "y[P] = x[P, 0].when([P < 8, x[P, 1] > 0], 0) where P in 12",
       }) {
    EXPECT_EQ(count(build(text), Op::Check), 0) << text;
  }
  EXPECT_EQ(count(build("y[P] = x[ids[P], P]"), Op::Check), 1);
}

TEST(Einsum, OutlinesAntaressSignature) {
  const Outline names = outline(
      "t2[P] = b[P] + const(0, unread[P].dtype()); t10[P] +=! a[J] * t2[P] where J in ends[P];"
      "hist[ids[P]] +=. t10[P] * hist[0]");
  EXPECT_THAT(names.read, ElementsAre("a", "b", "ends", "ids"));
  EXPECT_THAT(names.scattered, ElementsAre("hist"));
  EXPECT_THAT(names.outputs({"t2", "missing", "t10", "a"}), ElementsAre("hist", "t10", "t2"));
}

TEST(Einsum, RefusesDamagedProgramsCleanly) {
  const std::vector<std::string> programs{
      "m [ R ] >=! x [ R , C ] ; y [ R , C ] = exp ( x [ R , C ] - m [ R ] ) / C .val ( )",
      "y [ P ] +=! v [ J ] .when ( [ J < n , P > 1 ] , 0 ) where P in 7 , J in range ( ids [ P ] , "
      "9 )",
      "v [ ids [ P ] % 4 ] +=. cumsum ( table [ bytes [ P ] ] .cast ( `float32` ) , P ) ** 2",
      "y [ P ] argmax=! x [ P // 2 , Q ] if ids [ Q ] << 2 else const ( 2 ) .alter ( `g` ) where P "
      "in k:3",
  };
  std::vector<std::vector<std::string>> split;
  std::vector<std::string> words{"2**61", "-1",       "1e999",   "0", "~",
                                 "and",   "x.val(1)", "`int64`", "_="};
  for (const std::string& program : programs) {
    std::istringstream stream(program);
    split.emplace_back(std::istream_iterator<std::string>(stream),
                       std::istream_iterator<std::string>());
    words.insert(words.end(), split.back().begin(), split.back().end());
  }
  std::mt19937 random(3);
  int accepted = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::vector<std::string> damaged = split[trial % split.size()];
    for (int edits = 1 + (trial % 3 / 2); edits > 0; --edits) {
      const size_t place = random() % damaged.size();
      damaged[place] = random() % 8 == 0 ? "" : words[random() % words.size()];
    }
    const std::string text = fmt::format("{}", fmt::join(damaged, " "));
    try {
      build(text);
      ++accepted;
    } catch (const ProgramError& error) {
      ASSERT_LE(error.column(), text.size() + 1) << text;
    } catch (const std::exception& error) {
      FAIL() << text << "\n" << error.what();
    }
  }
  EXPECT_GT(accepted, 200);
}

}  // namespace
}  // namespace einforge::frontend
