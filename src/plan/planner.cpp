#include "plan/planner.h"

#include <algorithm>
#include <cmath>

#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/amx.h"
#include "plan/cases.h"
#include "plan/fusion.h"
#include "plan/gpu/planning.h"
#include "plan/nests.h"
#include "plan/rewrite.h"
#include "plan/shared_packs.h"
#include "plan/unbounded.h"
#include "plan/winograd_model.h"
#include "plan/winograd_transforms.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using graph::StageKind;

constexpr double kAmxGain = 4;  ///< Over vectors.

bool is_extern(const Stage& stage) { return stage.kind == StageKind::Extern; }

/// Whether all that `stage` usually does is compute its results.
bool is_like_map(const Stage& stage) { return stage.kind == StageKind::Map || case_axis(stage); }

class Planner {
 public:
  Planner(graph::Graph& graph, const Machine& machine, Decisions& decisions, bool fuse)
      : graph_(graph),
        machine_(machine),
        decisions_(decisions),
        target_{graph, machine, prepared_, decisions, fuse} {
    for (const graph::Port& port : graph.constants) {
      target_.constant_bytes += static_cast<int64_t>(graph::sample_bytes(graph, port.buffer));
    }
  }

  Plan run() {
    for (const std::string& name : stage_names(graph_)) fold_long_softmax(name);
    prepared_ = graph::prepared_buffers(graph_);
    for (const std::string& name : stage_names(graph_)) choose_winograd(name);
    return tile_and_fuse();
  }

 private:
  Plan tile_and_fuse() {
    prepared_ = graph::prepared_buffers(graph_);
    for (const std::string& name : stage_names(graph_)) split_if_narrow(name);
    prepared_ = graph::prepared_buffers(graph_);
    for (const std::string& name : stage_names(graph_)) tile_fold(name);
    prepared_ = graph::prepared_buffers(graph_);
    std::vector<TiledStage> tiled = tiled_stages();
    share_packs(target_, tiled);
    for (GroupModel& group : form_groups(target_, tiled)) {
      const Stage& root = *group.members()[0].tiled->stage;
      if (is_extern(root)) {
        plan_.run.push_back({.stage = root.name()});
        continue;
      }
      const bool is_prepared = prepared_.contains(root.outputs[0]);
      if (!is_prepared && decisions_.is_open()) {
        group.decide_tasks();
        weigh(group);
      }
      cycles_ += is_prepared ? 0 : group.cycles();
      (is_prepared ? plan_.prepare : plan_.run).push_back(build_nest(target_, group));
    }
    return std::move(plan_);
  }

  std::string rewrite(const Rewrite& step) {
    plan_.rewrites.push_back(step);
    return plan::apply(graph_, step, decisions_);
  }

  /// Any member can spoil its group, and the root's decisions shape all of it.
  void weigh(const GroupModel& group) {
    double arithmetic = 1;
    for (const auto& member : group.members()) arithmetic += member.tiled->choice.cycles;
    for (const auto& member : group.members()) {
      const double least = &member == group.members().data() ? 0.5 : 0.1;
      decisions_.weigh(member.tiled->stage->name(),
                       group.cycles() * std::max(member.tiled->choice.cycles / arithmetic, least));
    }
  }

  /// Short rows of scores fit the cache whole, and then need no rescaling.
  void fold_long_softmax(const std::string& name) {
    constexpr int64_t kBlock = 512;
    const auto stage = std::ranges::find(graph_.stages, name, &Stage::name);
    if (stage == graph_.stages.end() || stage->reducer.kind != graph::ReducerKind::Max ||
        stage->inner.size() != 1) {
      return;
    }
    const int64_t longest = graph_.simplifier(*stage).bounds(stage->inner[0].var).hi;
    // Blocks also let a tile stop at a loaded end.
    const bool is_loaded = stage->inner[0].begin->has_load || stage->inner[0].end->has_load;
    const bool is_long = is_loaded ? longest >= 2 * kBlock : longest > 8 * kBlock;
    if (!(is_long || decisions_.is_open()) || !can_fold_softmax(graph_, *stage)) return;
    std::vector<int64_t> others{256, 0, 1024, 128, kBlock};
    std::erase_if(others, [&](int64_t block) { return block > longest; });
    const int64_t block = decisions_.pick(name, "online", is_long ? kBlock : 0, others);
    if (block > 0) rewrite(OnlineSoftmax{name, block});
  }

  /// What `stage` would cost as a program of its own, with Winograd's `outputs` or with 0.
  [[nodiscard]] double cycles_alone(const Stage& stage, int outputs) const {
    graph::Graph trial{.sizes = graph_.sizes, .stages = {stage}};
    for (const ir::Expr& load : stage.loads()) {
      (prepared_.contains(load->buffer) ? trial.constants : trial.inputs)
          .push_back({load->buffer->name, load->buffer});
    }
    for (const ir::Buffer& output : stage.outputs) trial.outputs.push_back({output->name, output});
    Decisions by_the_model;
    Planner planner(trial, machine_, by_the_model, target_.fuses);
    planner.target_.constant_bytes = target_.constant_bytes;
    if (outputs > 0) planner.use_winograd(stage.name(), outputs);
    planner.tile_and_fuse();
    return planner.cycles_;
  }

  void choose_winograd(const std::string& name) {
    const Stage& stage = stage_named(graph_, name);
    const std::vector<int64_t> options =
        rank_winograd(target_, stage, [&](int outputs) { return cycles_alone(stage, outputs); });
    const int64_t outputs = decisions_.pick(name, "winograd", options[0], options);
    if (outputs > 0) use_winograd(name, static_cast<int>(outputs));
  }

  /// Its stages make one group. The transformed data are larger than any that they come from, so
  /// they should stay in a tile, and they cost too much to compute again for a later stage's halo.
  void use_winograd(const std::string& name, int outputs) {
    rewrite(Winograd{name, outputs});
    auto stage = std::ranges::find(graph_.stages, name, &Stage::name);
    wishes_[name] = Wish::Apart;
    for (int i = 0; i < kWinogradDataStages; ++i) wishes_[(--stage)->name()] = Wish::Joined;
  }

  /// A reduction with too few outputs to share among threads, or to tile its producers by, shares
  /// out its first inner axis.
  void split_if_narrow(const std::string& name) {
    constexpr double kLeastPointsInBlock = 1 << 14;
    const Stage& stage = stage_named(graph_, name);
    const double points = graph::sample_points(graph_, stage);
    if (!can_split(stage) || is_like_map(stage) || prepared_.contains(stage.outputs[0]) ||
        stage.reducer.kind == graph::ReducerKind::OnlineSoftmax)
      return;
    // A total over a named size may be long, whatever its sample.
    const bool is_open = stage.axes.empty() && !ir::as_int(stage.inner[0].end);
    if (points < 4 * kLeastPointsInBlock) {
      if (is_open && points > 0) {
        const double row =
            points / static_cast<double>(graph_.sample(stage.inner[0].end - stage.inner[0].begin));
        const auto block = static_cast<int64_t>(std::ceil(4 * kLeastPointsInBlock / row));
        roots_.insert(rewrite(SplitReduction{name, block}));
      }
      return;
    }
    const std::vector<int64_t> extents = graph::sample_extents(graph_, stage);
    const TileChoice choice = estimate_fold_tile(target_, stage);
    const RegisterTile& tile = choice.registers;
    double tasks = 1;
    for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
      // With nothing to reuse, a task should take whole pages of each row.
      const bool is_stream = tile.rows.empty() && choice.panels.empty();
      const int64_t width =
          is_stream ? 4096 / stage.terms[0].type().bytes() : int64_t{tile.lanes} * tile.vectors;
      const auto row = std::ranges::find(tile.rows, axis, &Tile::axis);
      const int64_t unit =
          axis == tile.vector_axis ? width : (row == tile.rows.end() ? 1 : row->size);
      tasks *= static_cast<double>(ceil_div(extents[axis], unit));
    }
    const double threads = std::max(machine_.threads, 2);
    // AMX cannot take blocks, and is worth several threads.
    if (choose_amx(target_, stage) && tasks * kAmxGain >= threads) return;
    // Threads that shared out a few outputs would each pack the whole of a long operand.
    const bool repeats_packing =
        choice.pack_cycles > 0.1 * choice.cycles &&
        graph::sample_bytes(graph_, stage.outputs[0]) <= static_cast<double>(machine_.l1_bytes) &&
        static_cast<double>(extents[stage.axes.size()]) >= 4096 * threads;
    const bool is_wide = !repeats_packing && (tasks >= 4 * threads ||
                                              (tasks >= threads && std::fmod(tasks, threads) == 0));
    if (is_wide && (!decisions_.is_open() || tasks > 32 * threads)) return;

    const int first = static_cast<int>(stage.axes.size());
    double blocks = std::min(4 * threads, points / kLeastPointsInBlock);
    // A producer's part for one block should fit the cache, yet have rows enough to reuse operands.
    constexpr double kLeastRows = 96;
    for (const ir::Expr& load : ir::collect(stage.terms, ir::Op::Load)) {
      if (!target_.is_intermediate(load->buffer)) continue;
      const double to_fit =
          graph::sample_bytes(graph_, load->buffer) * 4 / static_cast<double>(machine_.l2_bytes);
      blocks = std::max(blocks, std::min(to_fit, static_cast<double>(extents[first]) / kLeastRows));
    }
    const int64_t unit = tile.vector_axis == first ? int64_t{tile.lanes} * tile.vectors : 1;
    const auto block_for = [&](int64_t count) {
      return round_up(ceil_div(extents[first], count), unit);
    };
    // Each block stores a whole set of outputs, which has to be little beside its work.
    constexpr double kLeastSteps = 64;
    double steps = static_cast<double>(block_for(static_cast<int64_t>(blocks)));
    for (size_t i = first + 1; i < extents.size(); ++i) steps *= static_cast<double>(extents[i]);
    const auto team = static_cast<int64_t>(threads);
    const int64_t block = block_for(decisions_.pick(
        name, "split", is_wide || steps < kLeastSteps ? 1 : static_cast<int64_t>(blocks),
        {team, 1, 4 * team, 16 * team}));
    if (block < extents[first]) rewrite(SplitReduction{name, block});
  }

  /// The best dot instruction of the machine for `stage`, if it beats plain arithmetic.
  std::optional<UseDot> choose_dot(const Stage& stage) const {
    const auto table = ir::dot_instructions();
    std::vector<Option> options{{}};
    Option best;
    std::optional<double> least;
    for (int i = 0; i < std::ssize(table); ++i) {
      if (!machine_.has(table[i].feature) || table[i].vector_bytes != machine_.vector_bytes)
        continue;
      for (const bool swap : {false, true}) {
        if (!can_use_dot(stage, table[i], swap)) continue;
        graph::Graph trial{.sizes = graph_.sizes, .stages = {stage}};
        plan::apply(trial, UseDot{stage.name(), i, swap});
        double cycles = 0;
        for (const Stage& part : trial.stages) {
          if (graph::needs_no_call(graph_, part.terms, prepared_)) continue;
          cycles += estimate_fold_tile(target_, part).total();
        }
        options.push_back({i, swap ? 1 : 0});
        // Intel's cores take longer over it than over the two FMAs that it replaces.
        if (table[i].name == "vdpbf16ps" && !machine_.cpu.starts_with("znver")) continue;
        if (!least) least = estimate_fold_tile(target_, stage).total();
        if (cycles < *least) best = options.back();
        least = std::min(*least, cycles);
      }
    }
    best = decisions_.pick_option(stage.name(), "dot", best, std::move(options));
    if (best.empty()) return std::nullopt;
    return UseDot{stage.name(), static_cast<int>(best[0]), best[1] != 0};
  }

  /// The new stage's name; none if the operand changed when a part of it was packed.
  std::string pack(const std::string& name, const ir::Expr& operand, Tile panel) {
    const ir::Exprs operands = operands_of(stage_named(graph_, name));
    const auto position = std::ranges::find(operands, operand);
    if (position == operands.end()) return {};
    return rewrite(
        Pack{name, static_cast<int>(position - operands.begin()), panel.axis, panel.size});
  }

  /// Its operands are always packed: the rows whole, and the columns in panels.
  void tile_for_amx(const std::string& name, const AmxChoice& amx) {
    if (const std::string bias = rewrite(amx.dot); !bias.empty()) tile_fold(bias);
    const TileChoice vectors = estimate_fold_tile(target_, stage_named(graph_, name));
    const RegisterTile& tile = amx.registers;
    pack(name, amx_operands(stage_named(graph_, name), tile).first, {tile.rows[0].axis, 1});
    panel_readers_[pack(name, amx_operands(stage_named(graph_, name), tile).second,
                        {tile.vector_axis, int64_t{tile.lanes} * tile.vectors})] = name;
    choices_[name] = {tile, vectors.cycles / kAmxGain, vectors.pack_cycles};
  }

  void tile_fold(std::string name) {
    if (is_like_map(stage_named(graph_, name)) || is_extern(stage_named(graph_, name))) return;
    const auto amx = choose_amx(target_, stage_named(graph_, name));
    if (amx && decisions_.pick_flag(name, "amx", true)) return tile_for_amx(name, *amx);
    if (const auto dot = choose_dot(stage_named(graph_, name))) {
      if (const std::string bias = rewrite(*dot); !bias.empty()) tile_fold(bias);
    }
    TileChoice choice = choose_fold_tile(target_, stage_named(graph_, name));
    RegisterTile& tile = choice.registers;
    for (const ir::Expr& operand : choice.copies) pack(name, operand, {-1, 0});
    for (const ir::Expr& operand : choice.row_panels) pack(name, operand, tile.rows.at(0));
    std::vector<std::string> panels;
    for (const ir::Expr& operand : choice.panels) {
      panels.push_back(pack(name, operand, {tile.vector_axis, int64_t{tile.lanes} * tile.vectors}));
    }
    if (choice.detach_results) {
      const int last = static_cast<int>(stage_named(graph_, name).axes.size()) - 1;
      name = rewrite(DetachResults{name, tile.vector_axis});
      for (Tile& row : tile.rows) row.axis -= row.axis > tile.vector_axis ? 1 : 0;
      tile.vector_axis = last;
    }
    for (const std::string& panel : panels) panel_readers_[panel] = name;
    choices_[name] = std::move(choice);
  }

  std::vector<TiledStage> tiled_stages() {
    const graph::BufferSet unbounded = too_large_to_store(graph_);
    std::vector<TiledStage> tiled;
    for (const Stage& stage : graph_.stages) {
      if (is_extern(stage)) {
        tiled.push_back({.stage = &stage, .is_root = true});
        continue;
      }
      const bool is_map = is_like_map(stage);
      tiled.push_back(
          {&stage, is_map ? choose_map_tile(target_, stage) : choices_.at(stage.name())});
      tiled.back().is_root = roots_.contains(stage.name());
      if (unbounded.contains(stage.outputs[0])) tiled.back().wish = Wish::Joined;
      if (wishes_.contains(stage.name())) tiled.back().wish = wishes_.at(stage.name());
      const auto reader = panel_readers_.find(stage.name());
      if (reader == panel_readers_.end()) continue;
      const Stage& reading = stage_named(graph_, reader->second);
      if (prepared_.contains(stage.outputs[0]) != prepared_.contains(reading.outputs[0])) continue;
      tiled.back().panel_reader = &reading;
    }
    return tiled;
  }

  graph::Graph& graph_;
  const Machine& machine_;
  Decisions& decisions_;
  graph::BufferSet prepared_;
  Target target_;
  Plan plan_;
  double cycles_ = 0;  ///< Of each call.
  std::unordered_map<std::string, TileChoice> choices_;
  std::unordered_map<std::string, std::string> panel_readers_;
  std::unordered_set<std::string> roots_;
  std::unordered_map<std::string, Wish> wishes_;
};

}  // namespace

Plan make_plan(graph::Graph& graph, const Machine& machine, bool fuse) {
  Decisions by_the_model;
  if (machine.gpu) return gpu::make_plan(graph, *machine.gpu, by_the_model, fuse);
  return Planner(graph, machine, by_the_model, fuse).run();
}

Plan make_plan(graph::Graph& graph, const Machine& machine, Decisions& decisions) {
  if (machine.gpu) return gpu::make_plan(graph, *machine.gpu, decisions, true);
  return Planner(graph, machine, decisions, true).run();
}

}  // namespace einforge::plan
