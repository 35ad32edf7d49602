#include "random_plans.h"

#include <algorithm>
#include <numeric>

#include "codegen/host.h"
#include "plan/cases.h"
#include "plan/emit.h"
#include "plan/planner.h"
#include "plan/rewrite.h"

namespace einforge::testing_plans {
namespace {

using plan::Nest;
using plan::Plan;

int random_size(Dice& dice) { return dice.among({1, 2, 3, 4, 5, 7, 8, 16, 24, 32, 64}); }

plan::Rewrite random_rewrite(const graph::Graph& graph, Dice& dice) {
  const graph::Stage& stage = graph.stages[dice.below(graph.stages.size())];
  const int axis = dice.below(stage.axes.size() + 1) - 1;
  switch (dice.below(7)) {
    case 0: return plan::SplitReduction{stage.name(), random_size(dice)};
    case 1: return plan::OnlineSoftmax{stage.name(), random_size(dice)};
    case 2:
      return plan::UseDot{stage.name(), dice.below(ir::dot_instructions().size()), dice.one_in(2)};
    case 3: return plan::DetachResults{stage.name(), axis};
    case 4: return plan::Winograd{stage.name(), dice.among({2, 2, 4})};
    default: return plan::Pack{stage.name(), dice.below(4), axis, dice.among({3, 4, 8, 16, 32})};
  }
}

Plan plain_plan_after_rewrites(graph::Graph& graph, Dice& dice) {
  Plan plan;
  for (int tries = dice.among({0, 4, 12, 40}); tries > 0 && plan.rewrites.size() < 4; --tries) {
    const plan::Rewrite rewrite = random_rewrite(graph, dice);
    graph::Graph changed = graph;
    try {
      plan::apply(changed, rewrite);
    } catch (const plan::PlanError&) {
      continue;
    }
    graph = changed;
    plan.rewrites.push_back(rewrite);
  }
  for (const graph::Stage& stage : graph.stages) {
    plan.run.push_back({.stage = stage.name(), .order = std::vector<int>(stage.axes.size())});
    std::iota(plan.run.back().order.begin(), plan.run.back().order.end(), 0);
  }
  return plan;
}

Machine random_machine(Dice& dice) {
  Machine machine =
      codegen::baseline_machine(dice.one_in(2) ? "avx512" : (dice.one_in(2) ? "avx2" : "neon"));
  machine.l1_bytes = dice.among({256, 2048, 32768});
  machine.l2_bytes = machine.l1_bytes * dice.among({4, 16});
  machine.l3_bytes = machine.l2_bytes * 4;
  machine.threads = dice.among({1, 2, 3, 64});
  return machine;
}

void gather_nests(std::vector<Nest>& list, std::vector<Nest*>& all) {
  for (Nest& nest : list) {
    all.push_back(&nest);
    for (plan::Level& level : nest.levels) gather_nests(level.attached, all);
  }
}

plan::RegisterTile random_registers(const graph::Stage& stage, Dice& dice) {
  plan::RegisterTile tile{.vector_axis = dice.below(stage.all_axes().size() + 1) - 1};
  if (tile.vector_axis >= 0) {
    tile.lanes = dice.among({2, 4, 8, 16});
    tile.vectors = dice.among({1, 1, 2, 3});
  }
  for (int rows = dice.among({0, 1, 1, 2}); rows > 0 && !stage.axes.empty(); --rows) {
    tile.rows.push_back({dice.below(stage.axes.size()), dice.among({2, 3, 4})});
  }
  tile.unrolled_inner = dice.one_in(4) ? dice.below(stage.inner.size() + 1) : 0;
  tile.prefetch_bytes = dice.among({0, 0, 64, 1024});
  tile.prefetches_block = tile.prefetch_bytes != 0;
  tile.prefetches_results = tile.prefetch_bytes == 64;
  tile.steps = dice.among({1, 1, 2, 3});
  tile.streams = dice.one_in(4);
  if (const auto cases = plan::case_axis(stage); cases && !dice.one_in(4)) {
    tile.rows = {{*cases, stage.axes[*cases].end->integer}};
    tile.vectors = 1;
  }
  return tile;
}

/// Moves a group into some level of a stage in a later one.
void attach_a_root(Plan& plan, Dice& dice) {
  if (plan.run.size() < 2) return;
  const auto root = plan.run.begin() + dice.below(plan.run.size() - 1);
  Nest moved = std::move(*root);
  plan.run.erase(root);
  for (plan::Level& level : moved.levels) level.binding = plan::Binding::Serial;
  std::vector<Nest*> hosts;
  gather_nests(plan.run, hosts);
  Nest& host = *hosts[dice.below(hosts.size())];
  if (host.levels.empty()) host.levels.emplace_back();
  plan::Level& level = host.levels[dice.below(host.levels.size())];
  moved.follows.clear();
  for (size_t i = 0; i < level.tiles.size(); ++i) moved.follows.push_back(dice.below(2));
  std::vector<Nest>& attached = level.attached;
  attached.insert(attached.begin(), std::move(moved));
}

void mutate(Plan& plan, graph::Graph& graph, Dice& dice) {
  std::vector<Nest*> nests;
  gather_nests(plan.prepare, nests);
  gather_nests(plan.run, nests);
  Nest& nest = *nests[dice.below(nests.size())];
  const graph::Stage& stage = plan::stage_named(graph, nest.stage);
  const size_t axes = stage.all_axes().size();
  switch (dice.below(9)) {
    case 0:
    case 1: nest.registers = random_registers(stage, dice); break;
    case 2:
    case 3: {
      if (axes == 0) break;
      if (nest.levels.empty() || (nest.levels.size() < 3 && dice.one_in(2))) {
        nest.levels.push_back(
            {.binding = dice.one_in(2) ? plan::Binding::Thread : plan::Binding::Serial});
      }
      nest.levels[dice.below(nest.levels.size())].tiles.push_back(
          {dice.below(axes), random_size(dice)});
      break;
    }
    case 4:
      if (!nest.order.empty()) std::swap(nest.order[0], nest.order[dice.below(nest.order.size())]);
      break;
    case 5:
      plan.prepare.push_back(plan.run.front());
      plan.run.erase(plan.run.begin());
      break;
    default: attach_a_root(plan, dice);
  }
}

}  // namespace

Plan random_plan(graph::Graph graph, Dice& dice, const std::optional<plan::Rewrite>& first) {
  if (first) {
    plan::apply(graph, *first);
    Plan plan = random_plan(std::move(graph), dice);
    plan.rewrites.insert(plan.rewrites.begin(), *first);
    return plan;
  }
  const bool from_model = dice.one_in(3);
  const bool fuse = !dice.one_in(8);
  Plan plan = from_model ? plan::make_plan(graph, random_machine(dice), fuse)
                         : plain_plan_after_rewrites(graph, dice);
  plan::emit(graph, plan);  // Both starting points must be valid as they are.
  const size_t tries = from_model ? dice.among({0, 0, 4}) : 14 * graph.stages.size();
  for (size_t i = 0; i < tries; ++i) {
    Plan changed = plan;
    mutate(changed, graph, dice);
    try {
      plan::emit(graph, changed);
    } catch (const plan::PlanError&) {
      continue;
    }
    plan = std::move(changed);
  }
  return plan;
}

}  // namespace einforge::testing_plans
