#include "plan/nests.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/instructions.h"
#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/cases.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using ir::Expr;

constexpr int kPrefetchBytes = 2048;

bool is_beyond_l2(const Target& target, const ir::Buffer& buffer) {
  return graph::sample_bytes(target.graph, buffer) >
         static_cast<double>(target.machine.l2_bytes * target.machine.threads);
}

/// A fused tile loads in its first stage and then leaves memory idle. So a map that is heavy on
/// arithmetic prefetches the next tile, where tiles are short runs of a large tensor.
void prefetch_next_tile(const Target& target, const Stage& stage, const std::vector<double>& sizes,
                        RegisterTile& tile) {
  constexpr int kHeavy = 12;
  if (stage.kind != graph::StageKind::Map || graph::cost_of(stage.results) < kHeavy) return;
  const double points = std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies{});
  for (const Expr& load : stage.loads()) {
    const double bytes = points * load.type().bytes();
    if (load->args == graph::vars_of(stage.axes) && !target.is_intermediate(load->buffer) &&
        is_beyond_l2(target, load->buffer) &&
        3 * bytes <= static_cast<double>(target.machine.l1_bytes)) {
      tile.prefetch_bytes = std::max(static_cast<int>(bytes), kPrefetchBytes);
    }
  }
}

void decide_prefetch(const Target& target, const Stage& stage, RegisterTile& tile) {
  if (!target.decisions.is_open() || tile.vector_axis < 0) return;
  const bool fetches = std::ranges::any_of(stage.loads(), [&](const Expr& load) {
    return graph::sample_bytes(target.graph, load->buffer) >
           static_cast<double>(target.machine.l2_bytes) / 4;
  });
  if (!fetches) return;
  tile.prefetch_bytes =
      static_cast<int>(target.decisions.pick(stage.name(), "prefetch", tile.prefetch_bytes,
                                             {0, 1024, 4096, 512, kPrefetchBytes, 256, 8192}));
}

/// A store that passes the caches by need not fetch its line first, but whoever reads it next has
/// to. It pays only if whole lines are written one after another.
void decide_streams(const Target& target, const Stage& stage, Nest& nest) {
  const ir::Buffer& output = stage.outputs[0];
  const int last = static_cast<int>(stage.axes.size()) - 1;
  if ((stage.kind != graph::StageKind::Map && stage.kind != graph::StageKind::Reduce) || last < 0 ||
      nest.registers.vector_axis != last || !is_beyond_l2(target, output) ||
      std::ranges::count(target.graph.outputs, output, &graph::Port::buffer) == 0) {
    return;
  }
  const bool is_read_back =
      std::ranges::any_of(target.graph.stages,
                          [&](const Stage& other) { return graph::reads_any(other, {output}); }) ||
      std::ranges::any_of(nest.levels[0].tiles, [&](const Tile& tile) { return tile.axis > last; });
  if (is_read_back) return;
  const bool is_far_beyond_l3 =
      graph::sample_bytes(target.graph, output) >= 2 * static_cast<double>(target.machine.l3_bytes);
  nest.registers.streams = target.decisions.pick_flag(
      stage.name(), "streams", is_far_beyond_l3 && nest.registers.rows.empty());
}

/// The largest size, in whole units and at most about `limit`, that cuts `extent` evenly.
int64_t even_size(double extent, double limit, int64_t unit) {
  const auto units = static_cast<int64_t>(std::ceil(extent / static_cast<double>(unit)));
  const int64_t most = std::max<int64_t>(static_cast<int64_t>(limit) / unit, 1);
  return ceil_div(units, ceil_div(units, most)) * unit;
}

/// Chooses the serial loops of one stage over the part of it that one tile of its group needs.
class StageLoops {
 public:
  StageLoops(const Target& target, const TiledStage& tiled, const std::vector<double>& sizes)
      : target_(target),
        stage_(*tiled.stage),
        is_pack_(tiled.panel_reader != nullptr || tiled.is_shared_pack),
        axes_(stage_.all_axes()),
        spatial_(static_cast<int>(stage_.axes.size())),
        sizes_(sizes),
        nest_{.stage = stage_.name(),
              .order = std::vector<int>(spatial_),
              .registers = tiled.choice.registers} {
    std::iota(nest_.order.begin(), nest_.order.end(), 0);
  }

  /// The nest's first level is for the caller to attach producers to.
  Nest build(const std::optional<Tile>& chunk) {
    nest_.levels.emplace_back();
    const int vector = nest_.registers.vector_axis;
    if (case_axis(stage_)) {
      if (vector >= 0) move_innermost(vector);
    } else if (stage_.kind == graph::StageKind::Map) {
      order_map();
    } else if (chunk) {
      tiles().push_back(*chunk);
    } else if (vector >= 0 && vector < spatial_) {
      block_fold();
    }
    decide_order();
    return std::move(nest_);
  }

 private:
  std::vector<Tile>& tiles() { return nest_.levels[0].tiles; }
  [[nodiscard]] int64_t tile_width() const {
    return int64_t{nest_.registers.lanes} * nest_.registers.vectors;
  }
  [[nodiscard]] bool is_dynamic(int axis) const { return !ir::as_int(axes_[axis].end); }

  [[nodiscard]] double pick(std::string_view knob, int64_t model,
                            const std::vector<int64_t>& others) const {
    return static_cast<double>(target_.decisions.pick(stage_.name(), knob, model, others));
  }

  void decide_order() {
    std::vector<int64_t> looping;
    for (const int axis : nest_.order) {
      const int64_t step = axis == nest_.registers.vector_axis ? tile_width() : row_step(axis);
      if (sizes_[axis] > static_cast<double>(step)) looping.insert(looping.begin(), axis);
    }
    if (looping.size() < 2) return;
    looping.erase(looping.begin());
    const auto axis = static_cast<int>(pick("innermost", -1, looping));
    if (axis >= 0) move_innermost(axis);
  }

  void add_tile(int axis, int64_t size) {
    if (static_cast<double>(size) < sizes_[axis] || is_dynamic(axis))
      tiles().push_back({axis, size});
  }

  void move_innermost(int axis) {
    std::erase(nest_.order, axis);
    nest_.order.push_back(axis);
  }

  void order_map() {
    const RegisterTile& tile = nest_.registers;
    if (tile.vector_axis < 0) return;
    const Expr& lane_var = axes_[tile.vector_axis].var;
    const bool transposes =
        !tile.rows.empty() &&
        !transposed_parts(target_.graph, stage_.results, lane_var, axes_[tile.rows[0].axis].var)
             .empty();
    if (is_pack_) {
      // The panels are in the cache, so it is the source that has to stream.
      std::ranges::stable_sort(nest_.order, std::greater{}, [&](int axis) {
        return widest_stride(target_.graph, stage_.results, axes_[axis].var);
      });
      return;
    }
    if (transposes) move_innermost(tile.rows[0].axis);
    move_innermost(tile.vector_axis);
    if (!transposes) return;
    // Blocks keep both sides within the TLB. A tile that reads only part of each line needs a
    // narrow one, or the lines are gone when the next tile comes for the rest.
    const bool reads_lines = tile.rows[0].size * stage_.outputs[0]->type.bytes() >= 64;
    const double width = pick("width", reads_lines ? 128 : 32, {64, 128, 256, 32, 16, 1024});
    const double height = pick("height", 128, {64, 256, 32, 16, 1024});
    for (const int axis : nest_.order) {
      const double side = axis == tile.rows[0].axis ? height : 1;
      add_tile(axis, static_cast<int64_t>(axis == tile.vector_axis ? width : side));
    }
  }

  [[nodiscard]] bool can_chunk() const {
    return may_reorder_inner(stage_) && !stage_.inner.empty() &&
           graph::whole_box(stage_).at(stage_.inner[0].var).is_bounded();
  }

  [[nodiscard]] double inner_steps() const {
    return std::accumulate(sizes_.begin() + spatial_, sizes_.end(), 1.0, std::multiplies{});
  }

  void block_fold() {
    const RegisterTile& tile = nest_.registers;
    const Expr& lane_var = axes_[tile.vector_axis].var;
    ir::Exprs columns;  // What the rows of a register tile share.
    ir::Exprs others;
    for (const Expr& load : ir::collect(stage_.terms, ir::Op::Load)) {
      const bool is_shared =
          !tile.rows.empty() && !ir::contains(load, axes_[tile.rows[0].axis].var);
      const bool is_column = ir::contains(load, lane_var) && (is_shared || is_panel(load));
      if (ir::contains_any(load, graph::vars_of(stage_.inner)))
        (is_column ? columns : others).push_back(load);
    }
    move_innermost(tile.vector_axis);
    // The hardware does not foresee gathered rows, and falls behind on a large constant.
    const auto needs_prefetch = [&](const Expr& load) {
      const bool is_fetched =
          load->has_check || (is_panel(load) && !target_.is_intermediate(load->buffer));
      const bool is_evicted = target_.prepared.contains(load->buffer) &&
                              target_.constant_bytes > target_.machine.l3_bytes;
      return is_fetched && (is_evicted || is_beyond_l2(target_, load->buffer));
    };
    if (std::ranges::any_of(columns, needs_prefetch) ||
        std::ranges::any_of(others, needs_prefetch)) {
      nest_.registers.prefetch_bytes = kPrefetchBytes;
    }
    if (columns.empty()) {
      sweep_rows(others);
    } else {
      block_columns(columns, others);
      decide_result_prefetch();
    }
  }

  [[nodiscard]] bool is_panel(const Expr& load) const {
    return reads_panels(load, axes_[nest_.registers.vector_axis].var);
  }

  /// With no reuse, walking down a column of long rows defeats the prefetcher. A few rows at a
  /// time are streams.
  void sweep_rows(const ir::Exprs& loads) {
    constexpr int64_t kStreams = 8;
    const int vector = nest_.registers.vector_axis;
    if (!can_chunk() || stage_.inner.size() > 1 || sizes_[spatial_] <= 4 * kStreams ||
        sizes_[vector] <= static_cast<double>(2 * tile_width())) {
      return;
    }
    const auto streams = static_cast<int64_t>(pick("sweep", kStreams, {4, 16, 0, 2, 32}));
    if (streams == 0) return;
    const double room = static_cast<double>(target_.machine.l1_bytes) / pick("span", 16, {8, 64});
    for (const int axis : nest_.order) {
      add_tile(axis, axis == vector ? even_size(sizes_[axis], room, tile_width()) : row_step(axis));
    }
    const bool is_gather =
        std::ranges::any_of(loads, [](const Expr& load) { return load->has_check; });
    if (!is_gather) tiles().push_back({spatial_, streams});
  }

  [[nodiscard]] int64_t row_step(int axis) const {
    const auto row = std::ranges::find(nest_.registers.rows, axis, &Tile::axis);
    return row == nest_.registers.rows.end() ? 1 : row->size;
  }

  /// A block of the shared operands stays in L2 while the rows pass over it.
  void block_columns(const ir::Exprs& columns, const ir::Exprs& others) {
    const auto uses = [&](const ir::Exprs& loads, int axis) {
      return std::ranges::any_of(
          loads, [&](const Expr& load) { return ir::contains(load, axes_[axis].var); });
    };
    // Batches first, then rows, then columns.
    std::ranges::stable_sort(nest_.order, {}, [&](int axis) {
      if (!uses(columns, axis)) return 1;
      return uses(others, axis) && axis != nest_.registers.vector_axis ? 0 : 2;
    });
    double bytes = 0;
    bool is_packed_here = false;
    for (const Expr& load : columns) {
      bytes += load.type().bytes();
      is_packed_here |= is_panel(load) && target_.is_intermediate(load->buffer);
    }
    const bool is_reused = std::ranges::any_of(nest_.order, [&](int axis) {
      return !uses(columns, axis) &&
             (sizes_[axis] > static_cast<double>(row_step(axis)) || is_dynamic(axis));
    });
    if (!is_reused && !is_packed_here) {
      if (std::ranges::none_of(columns, [&](const Expr& load) { return is_panel(load); }))
        sweep_rows(columns);
      return;
    }

    if (is_reused) decide_lookahead(columns);
    const auto l2 = static_cast<double>(target_.machine.l2_bytes);
    const double panel_bytes = bytes * static_cast<double>(tile_width());
    double steps = inner_steps();
    int64_t chunk = 0;
    double depth = 0;
    if (can_chunk()) {
      const bool is_deep = steps * panel_bytes > l2 / 3 || (is_packed_here && is_dynamic_inner());
      std::vector<int64_t> others{256, 512, 128, 1024, 2048};
      std::erase_if(others, [&](int64_t other) { return static_cast<double>(other) >= steps; });
      if (!is_dynamic_inner()) others.push_back(0);
      const double fitting = std::clamp(l2 / 4 / panel_bytes, 1.0, 1024.0);
      depth = pick("depth", is_deep ? static_cast<int64_t>(fitting) : 0, others);
    }
    if (depth > 0) {
      const double inside = steps / sizes_[spatial_];
      const double limit = depth / inside;
      chunk = is_dynamic_inner() ? std::max<int64_t>(static_cast<int64_t>(limit), 1)
                                 : even_size(sizes_[spatial_], limit, 1);
      if (!nest_.registers.instruction.empty()) chunk = round_up(chunk, ir::TileInstruction::kSide);
      steps = static_cast<double>(chunk) * inside;
    }
    const double percent =
        pick("block", nest_.registers.prefetches_block ? 12 : 50, {25, 50, 75, 12, 3, 150, 800});
    double room = percent / 100 * l2 / (steps * bytes);
    for (size_t i = nest_.order.size(); i-- > 0;) {
      const int axis = nest_.order[i];
      if (!uses(columns, axis)) continue;
      const bool is_vector = axis == nest_.registers.vector_axis;
      const int64_t unit = is_vector ? tile_width() : row_step(axis);
      const int64_t size =
          even_size(sizes_[axis], is_vector || !uses(others, axis) ? room : 1, unit);
      room /= static_cast<double>(size);
      add_tile(axis, size);
    }
    std::ranges::reverse(tiles());
    if (chunk > 0) tiles().push_back({spatial_, chunk});
    if (is_reused) block_rows();
  }

  /// The first rows to pass over a block of weights would wait for memory, and the others leave it
  /// idle. So all of them fetch the next block, a little at each turn.
  void decide_lookahead(const ir::Exprs& columns) {
    RegisterTile& tile = nest_.registers;
    const bool has_weights = std::ranges::any_of(columns, [&](const Expr& load) {
      return is_panel(load) && target_.prepared.contains(load->buffer);
    });
    if (!has_weights || tile.steps == 1 || target_.prepared.contains(stage_.outputs[0])) return;
    const bool pays = target_.constant_bytes > target_.machine.l2_bytes * target_.machine.threads;
    tile.prefetches_block = target_.decisions.pick_flag(stage_.name(), "lookahead", pays);
    if (tile.prefetches_block) tile.prefetch_bytes = 0;
  }

  /// A short product spends much of its time on its results, whose rows the hardware cannot
  /// foresee.
  void decide_result_prefetch() {
    const double bytes = graph::sample_bytes(target_.graph, stage_.outputs[0]);
    if (nest_.registers.rows.empty() || bytes <= static_cast<double>(target_.machine.l2_bytes) / 4)
      return;
    const double steps = inner_steps();
    nest_.registers.prefetches_results =
        target_.decisions.pick_flag(stage_.name(), "results", steps >= 32 && steps <= 1024);
  }

  /// The other way round: one panel stays in L1 while a block of rows passes over it.
  void block_rows() {
    if (nest_.registers.rows.empty()) return;
    const Tile row = nest_.registers.rows[0];
    std::vector<int64_t> others{8, 16, 4, 32, 2};
    std::erase_if(others, [&](int64_t count) {
      return static_cast<double>(count * row.size) >= sizes_[row.axis];
    });
    const auto count = static_cast<int64_t>(pick("rows", 0, others));
    if (count == 0) return;
    nest_.levels.push_back({.tiles = {{row.axis, count * row.size}}});
    move_innermost(row.axis);
  }

  [[nodiscard]] bool is_dynamic_inner() const {
    return graph::is_rectangular(stage_, stage_.inner[0]) && is_dynamic(spatial_);
  }

  const Target& target_;
  const Stage& stage_;
  bool is_pack_;
  std::vector<graph::Axis> axes_;
  int spatial_;
  const std::vector<double>& sizes_;
  Nest nest_;
};

}  // namespace

Nest build_nest(const Target& target, const GroupModel& group) {
  const std::vector<GroupModel::Member>& members = group.members();
  std::vector<std::vector<double>> sizes = group.sizes();
  std::vector<Nest> nests;
  for (size_t m = 0; m < members.size(); ++m) {
    const GroupModel::Member& member = members[m];
    const bool hosts =
        std::ranges::count(members, static_cast<int>(m), &GroupModel::Member::sweep) > 0;
    if (!hosts && member.chunk.axis >= 0)
      sizes[m][member.chunk.axis] = static_cast<double>(member.extents[member.chunk.axis]);
    nests.push_back(StageLoops(target, *member.tiled, sizes[m])
                        .build(hosts ? std::optional(member.chunk) : std::nullopt));
    if (members.size() > 1)
      prefetch_next_tile(target, *member.tiled->stage, sizes[m], nests[m].registers);
    decide_prefetch(target, *member.tiled->stage, nests[m].registers);
    decide_streams(target, *member.tiled->stage, nests[m]);
  }

  Level tasks = group.tasks();
  const auto drop_empty_level = [](Nest& nest) {
    std::erase_if(nest.levels,
                  [](const Level& level) { return level.tiles.empty() && level.attached.empty(); });
  };
  // Producers come last among the members, and run first.
  for (size_t m = members.size(); m-- > 1;) {
    const Stage* reader = members[m].tiled->panel_reader;
    const auto host =
        reader != nullptr
            ? std::ranges::find(members, reader,
                                [](const auto& member) { return member.tiled->stage; }) -
                  members.begin()
            : members[m].sweep;
    drop_empty_level(nests[m]);
    for (const Tile& tile : members[m].is_sibling ? tasks.tiles : std::vector<Tile>{}) {
      const std::vector<int>& follows = members[m].follows;
      nests[m].follows.push_back(
          static_cast<int>(std::ranges::find(follows, tile.axis) - follows.begin()));
    }
    (host < 0 ? tasks : nests[host].levels[0]).attached.push_back(std::move(nests[m]));
  }
  nests[0].levels.insert(nests[0].levels.begin(), std::move(tasks));
  drop_empty_level(nests[0]);
  return std::move(nests[0]);
}

}  // namespace einforge::plan
