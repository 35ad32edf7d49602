#include "plan/winograd_model.h"

#include <algorithm>

#include "plan/rewrite.h"
#include "plan/windows.h"
#include "plan/winograd_transforms.h"

namespace einforge::plan {
namespace {

/// With fewer channels or filters than this, the transforms cost more than the products save.
constexpr double kLeastReuse = 8;
/// Filters that each call transforms are gathered and scattered, at a cost that the model does not
/// see, so they need this many positions to pay for them.
constexpr double kLeastPositions = 700;
/// From this side on, the larger tile wastes too little at the edges for the smaller to beat it.
constexpr int64_t kLongSide = 24;
/// It takes longer to compile, and its weights take more memory; but the model overprices it.
constexpr double kLeastGain = 1.05;

double volume(const graph::Graph& graph, const std::vector<graph::Axis>& axes) {
  double points = 1;
  for (const graph::Axis& axis : axes) points *= static_cast<double>(graph.sample(axis.end));
  return points;
}

}  // namespace

std::vector<int64_t> rank_winograd(const Target& target, const graph::Stage& stage,
                                   const std::function<double(int)>& cycles_with) {
  const graph::Graph& graph = target.graph;
  const auto sum = find_windows(graph, stage, kWinogradTaps);
  if (!sum || target.prepared.contains(stage.outputs[0]) ||
      std::min(volume(graph, sum->channels), volume(graph, sum->filters)) < kLeastReuse) {
    return {0};
  }
  std::vector<int64_t> ranked{0};
  for (const int outputs : {4, 2}) {
    if (can_use_winograd(graph, stage, outputs)) ranked.push_back(outputs);
  }
  const bool may_pay = graph::needs_no_call(graph, {sum->filter}, target.prepared) ||
                       volume(graph, stage.axes) >= kLeastPositions * volume(graph, sum->filters);
  if (ranked.size() == 1 || !may_pay) return ranked;

  const bool is_large = std::ranges::all_of(sum->windows, [&](const WindowedSum::Window& window) {
    return graph.sample(window.position.end) >= kLongSide;
  });
  double least = cycles_with(0) / kLeastGain;
  for (size_t i = 1; i < (is_large ? 2 : ranked.size()); ++i) {
    const double cycles = cycles_with(static_cast<int>(ranked[i]));
    if (cycles < least) std::swap(ranked[0], ranked[i]);
    least = std::min(least, cycles);
  }
  return ranked;
}

}  // namespace einforge::plan
