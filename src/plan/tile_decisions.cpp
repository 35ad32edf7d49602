// The decisions about a fold's register tile.

#include <algorithm>
#include <map>
#include <utility>

#include "ir/traverse.h"
#include "plan/tile_model_fold.h"

namespace einforge::plan {
namespace {

using graph::Stage;

/// By their cycles, but so that no layout's many sizes crowd out the other layouts.
std::vector<Option> ranked_options(const std::vector<Alternative>& by_cycles) {
  constexpr int kLayoutFields = 5;
  constexpr double kHopeless = 2.5;
  std::map<Option, int> earlier;
  std::vector<std::pair<double, Option>> ranked;
  for (const auto& [option, choice] : by_cycles) {
    if (choice.total() > kHopeless * by_cycles.front().choice.total()) break;
    const int place = earlier[Option(option.begin(), option.begin() + kLayoutFields)]++;
    ranked.emplace_back(choice.total() * (1 + (0.05 * place)), option);
  }
  std::ranges::sort(ranked);
  std::vector<Option> options;
  for (auto& entry : ranked) options.push_back(std::move(entry.second));
  return options;
}

/// A last loop of two or three steps spends as long on itself as on its work. Unrolled, its loads
/// need registers to wait in.
void decide_unrolling(const Target& target, const Stage& stage, RegisterTile& tile) {
  if (stage.inner.size() < 2 || tile.unrolled_inner > 0 ||
      tile.vector_axis >= std::ssize(stage.axes))
    return;
  const auto steps = ir::as_int(stage.inner.back().end - stage.inner.back().begin);
  if (!steps || *steps > 8) return;
  int64_t accumulators = tile.vectors;
  for (const Tile& row : tile.rows) accumulators *= row.size;
  const bool pays = *steps <= 3 && 2 * accumulators < target.machine.vector_registers;
  tile.unrolled_inner = target.decisions.pick_flag(stage.name(), "unroll", pays) ? 1 : 0;
}

/// A product's loop issues nearly as many instructions as a core can, or a core that it shares.
void decide_steps(const Target& target, const Stage& stage, RegisterTile& tile) {
  constexpr int64_t kLong = 16;
  constexpr double kWorthCompiling = 1 << 17;
  if (stage.kind != graph::StageKind::Reduce || stage.inner.empty() || tile.unrolled_inner > 0 ||
      tile.vector_axis >= std::ssize(stage.axes) ||
      planning_extents(target.graph, stage).back() < kLong) {
    return;
  }
  const auto is_window = [&](const ir::Expr& load) {
    return std::ranges::any_of(load->args, [&](const ir::Expr& subscript) {
      return ir::contains(subscript, stage.inner.back().var) &&
             ir::contains_any(subscript, graph::vars_of(stage.axes));
    });
  };
  const bool pays = !tile.rows.empty() && tile.vector_axis >= 0 &&
                    stage.reducer.kind == graph::ReducerKind::Sum &&
                    stage.terms[0].op() == ir::Op::Mul &&
                    graph::sample_points(target.graph, stage) >= kWorthCompiling &&
                    std::ranges::none_of(ir::collect(stage.terms, ir::Op::Load), is_window);
  tile.steps =
      static_cast<int>(target.decisions.pick(stage.name(), "steps", pays ? 4 : 1, {2, 4, 1, 8}));
}

TileChoice decide_tile(const Target& target, const Stage& stage) {
  Decisions& decisions = target.decisions;
  const std::string& name = stage.name();
  const bool is_wide = target.machine.vector_bytes > 32 &&
                       natural_lanes(stage, target.machine) > 2 &&
                       ir::collect(stage.terms, ir::Op::Dot).empty();
  const Premises premises{is_wide && decisions.pick_flag(name, "half_lanes", false),
                          decisions.pick_flag(name, "copies", true),
                          decisions.pick_flag(name, "row_panels", false)};
  const std::vector<Alternative> all = fold_tiles(target, stage, premises);
  const Option taken = decisions.pick_option(name, "tile", all.at(0).option, ranked_options(all));
  TileChoice choice = std::ranges::find(all, taken, &Alternative::option)->choice;
  const int vector = choice.registers.vector_axis;
  if (stage.kind == graph::StageKind::Reduce && vector >= 0 && vector < std::ssize(stage.axes)) {
    choice.detach_results = decisions.pick_flag(name, "detach", choice.detach_results);
  }
  return choice;
}

}  // namespace

TileChoice choose_fold_tile(const Target& target, const Stage& stage) {
  TileChoice choice =
      target.decisions.is_open() ? decide_tile(target, stage) : estimate_fold_tile(target, stage);
  decide_unrolling(target, stage, choice.registers);
  decide_steps(target, stage, choice.registers);
  return choice;
}

}  // namespace einforge::plan
