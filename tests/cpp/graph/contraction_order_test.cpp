#include "graph/contraction_order.h"

#include <gtest/gtest.h>

#include <map>
#include <string>

namespace einforge::graph {
namespace {

using ir::Expr;

/// One sum, with a factor for each word of `operands`. Each letter is an axis.
Graph product(const std::vector<std::string>& operands, const std::string& kept,
              const std::map<char, Expr>& extents) {
  std::map<char, Axis> axes;
  for (const auto& [letter, extent] : extents) {
    axes[letter] = {ir::var({letter}), ir::index(0), extent};
  }
  const auto listed = [&](const std::string& letters) {
    std::vector<Axis> list;
    for (const char letter : letters) list.push_back(axes.at(letter));
    return list;
  };
  Graph graph;
  Expr term;
  for (const std::string& letters : operands) {
    const ir::Buffer buffer = ir::make_buffer(letters, ir::kFloat32, ends_of(listed(letters)));
    graph.inputs.push_back({letters, buffer});
    const Expr factor = ir::load(buffer, vars_of(listed(letters)));
    term = term ? term * factor : factor;
  }
  std::string summed;
  for (const auto& entry : axes) {
    if (kept.find(entry.first) == std::string::npos) summed += entry.first;
  }
  graph.stages.push_back(make_reduce("y", listed(kept), listed(summed),
                                     make_reducer(ReducerKind::Sum, ir::kFloat32), term));
  graph.outputs.push_back({"y", graph.stages[0].outputs[0]});
  return graph;
}

std::map<char, Expr> all_of_size(const std::string& letters, int64_t size) {
  std::map<char, Expr> extents;
  for (const char letter : letters) extents[letter] = ir::index(size);
  return extents;
}

int64_t points_after_ordering(Graph graph) {
  order_contractions(graph);
  EXPECT_EQ(graph.stages.back().outputs[0], graph.outputs[0].buffer);
  int64_t total = 0;
  for (const Stage& stage : graph.stages) {
    int64_t points = 1;
    for (const Axis& axis : stage.all_axes()) points *= graph.sample(axis.end);
    total += points;
  }
  return total;
}

TEST(ContractionOrder, MultipliesByTheVectorFirst) {
  EXPECT_EQ(points_after_ordering(product({"ij", "jk", "k"}, "i", all_of_size("ijk", 100))),
            2 * 100 * 100);
}

TEST(ContractionOrder, FindsTheBestOrderOfAMatrixChain) {
  const std::map<char, Expr> extents{{'a', ir::index(400)},
                                     {'b', ir::index(200)},
                                     {'c', ir::index(300)},
                                     {'d', ir::index(100)},
                                     {'e', ir::index(300)}};
  EXPECT_EQ(points_after_ordering(product({"ab", "bc", "cd", "de"}, "ae", extents)), 26'000'000);
}

TEST(ContractionOrder, SumsAnAxisThatOneFactorHasAlone) {
  EXPECT_EQ(points_after_ordering(product({"ij", "ik"}, "i", all_of_size("ijk", 100))),
            (2 * 100 * 100) + 100);
}

TEST(ContractionOrder, OrdersALongChainGreedily) {
  const std::string letters = "abcdefghijklmno";
  std::vector<std::string> operands;
  for (size_t i = 0; i + 1 < letters.size(); ++i) operands.push_back(letters.substr(i, 2));
  EXPECT_LE(points_after_ordering(product(operands, "ao", all_of_size(letters, 8))),
            13 * 8 * 8 * 8);
}

TEST(ContractionOrder, LeavesAloneWhatItCannotImprove) {
  for (Graph graph : {product({"ik", "kj"}, "ij", all_of_size("ijk", 100)),
                      product({"ik", "k", "kj"}, "ij", all_of_size("ijk", 100)),
                      product({"ij", "jk", "k"}, "i", all_of_size("ijk", 3)),
                      product({"ij", "jk", "k"}, "i", all_of_size("ijk", 0))}) {
    order_contractions(graph);
    EXPECT_EQ(graph.stages.size(), 1);
  }
}

TEST(ContractionOrder, DoesNotMoveAnAccessOutOfALoopThatMayBeEmpty) {
  const Expr n = ir::var("n");
  Graph graph =
      product({"ij", "jk", "k"}, "i", {{'i', n}, {'j', ir::index(100)}, {'k', ir::index(100)}});
  graph.sizes = {{n, 100}};
  EXPECT_EQ(points_after_ordering(graph), 2 * 100 * 100);

  // Safe wherever the stage has a point, but not where n is 0.
  Stage& stage = graph.stages[0];
  const ir::Buffer sized = ir::make_buffer("sized", ir::kFloat32, {n});
  stage.terms[0] = stage.terms[0] * ir::load(sized, {ir::min(stage.inner[1].var, n - 1)});
  EXPECT_EQ(points_after_ordering(graph), 100 * 100 * 100);
}

}  // namespace
}  // namespace einforge::graph
