#include "plan/group_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/rewrite.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using ir::Expr;
using ir::Op;
using Subscript = GroupModel::Subscript;

// Bytes a cycle that one core draws from each level, and fixed costs in cycles.
constexpr double kL2Bandwidth = 40;
constexpr double kL3Bandwidth = 16;
constexpr double kMemoryBandwidth = 6;
constexpr double kStreamStart = 30;
constexpr double kMemberOverhead = 25;
constexpr double kThreadOverhead = 4500;
// Large tiles save a little traffic, but users count on fusion to save memory.
constexpr double kTileMemory = 16;
// Cores run unevenly, so the last task ends late by some part of a task.
constexpr double kImbalance = 0.03;

Subscript describe_subscript(const Expr& e, const ir::Exprs& vars) {
  const arith::Affine form = arith::Affine::of(e);
  Subscript subscript{.low = static_cast<double>(form.offset),
                      .high = static_cast<double>(form.offset)};
  for (const auto& [atom, scale] : form.terms) {
    const double step = std::abs(static_cast<double>(scale));
    const bool divides =
        (atom.op() == Op::FloorDiv || atom.op() == Op::Div) && ir::as_int(atom[1]).value_or(0) > 0;
    if (const auto axis = std::ranges::find(vars, atom); axis != vars.end()) {
      subscript.scales.emplace_back(axis - vars.begin(), step);
    } else if (divides) {
      const Subscript dividend = describe_subscript(atom[0], vars);
      subscript.is_irregular |= dividend.is_irregular;
      for (const auto& [inner, rate] : dividend.scales) {
        subscript.scales.emplace_back(inner, step * rate / static_cast<double>(atom[1]->integer));
      }
    } else {
      subscript.is_irregular |= atom->has_load || ir::contains_any(atom, vars);
    }
  }
  return subscript;
}

double span(const Subscript& subscript, const std::vector<double>& sizes, double whole) {
  if (subscript.is_irregular) return whole;
  double count = 1 + subscript.high - subscript.low;
  for (const auto& [axis, scale] : subscript.scales) count += scale * (sizes[axis] - 1);
  return std::min(std::floor(count), whole);
}

/// The work for `count` points, in points: a tail uses whole vectors, and part of a register tile
/// runs at a lower rate than a full one.
double padded(double count, int64_t step, int lanes, bool has_reuse) {
  const double rest = std::fmod(count, static_cast<double>(step));
  if (rest == 0) return count;
  return count - rest +
         std::max(std::ceil(rest / lanes) * lanes, has_reuse ? 0.6 * static_cast<double>(step) : 0);
}

double padded_points(const GroupModel::Member& member, const std::vector<double>& sizes) {
  const RegisterTile& tile = member.tiled->choice.registers;
  double points = 1;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    points *= member.steps[axis] == 1
                  ? sizes[axis]
                  : padded(sizes[axis], member.steps[axis],
                           axis == tile.vector_axis ? tile.lanes : 1, !tile.rows.empty());
  }
  return points;
}

constexpr int kUnset = -2;

/// Keeps a value while all that are given are the same, and otherwise -1.
void agree(int& all, int one) { all = all == kUnset || all == one ? one : -1; }

bool is_online(const Stage& stage) {
  return stage.reducer.kind == graph::ReducerKind::OnlineSoftmax;
}

/// A long row of an intermediate is better made and used a chunk at a time.
Tile chunk_of(const Target& target, const GroupModel::Member& member) {
  constexpr int64_t kChunk = 1024;
  const Stage& stage = *member.tiled->stage;
  const int first = static_cast<int>(stage.axes.size());
  if (is_online(stage)) return {first, 1};
  if (!can_split(stage) && member.tiled->choice.registers.vector_axis < first) return {-1};
  if (stage.kind != graph::StageKind::Reduce || !member.tiled->choice.panels.empty()) return {-1};
  for (int i = 0; i < std::ssize(stage.inner); ++i) {
    const graph::Axis& axis = stage.inner[i];
    const bool reads_intermediate = std::ranges::any_of(stage.loads(), [&](const Expr& load) {
      return ir::contains(load, axis.var) && target.is_intermediate(load->buffer);
    });
    if (member.extents[first + i] >= 4 * kChunk && reads_intermediate &&
        graph::is_rectangular(stage, axis)) {
      return {first + i, kChunk};
    }
  }
  return {-1};
}

/// The position in Stage::all_axes() of each dimension of the outputs.
size_t axis_of_dimension(const Stage& stage, size_t d) {
  if (stage.kind != graph::StageKind::Scan || d < static_cast<size_t>(stage.scan_dim)) return d;
  return d == static_cast<size_t>(stage.scan_dim) ? stage.axes.size() : d - 1;
}

GroupModel::Access describe_access(const graph::Graph& graph, const Expr& load,
                                   const ir::Exprs& vars) {
  GroupModel::Access access{.buffer = load->buffer,
                            .bytes = graph::sample_bytes(graph, load->buffer)};
  for (size_t d = 0; d < load->args.size(); ++d) {
    const Expr& extent = load->buffer->shape[d];
    access.subscripts.push_back(describe_subscript(load[d], vars));
    access.shape.push_back(static_cast<double>(planning_extent(graph, extent)));
  }
  return access;
}

}  // namespace

double storing_cycles(const Machine& machine, double bytes) {
  const auto beyond = [&](int64_t cache) {
    return std::max(bytes - static_cast<double>(cache), 0.0);
  };
  const int64_t private_caches = machine.l2_bytes * machine.threads * 2 / 3;
  return (beyond(private_caches) / 32) + beyond(std::max(machine.l3_bytes, private_caches));
}

GroupModel::GroupModel(const Target& target, const TiledStage& root) : target_(&target) {
  add(root, true);
  Member& member = members_[0];
  tile_.assign(member.extents.begin(), member.extents.begin() + std::ssize(root.stage->axes));
  std::iota(member.follows.begin(), member.follows.begin() + std::ssize(tile_), 0);
}

GroupModel::Member GroupModel::describe(const TiledStage& tiled) const {
  const Stage& stage = *tiled.stage;
  const ir::Exprs vars = graph::vars_of(stage.all_axes());
  Member member{.tiled = &tiled,
                .extents = planning_extents(target_->graph, stage),
                .steps = std::vector<int64_t>(vars.size(), 1),
                .follows = std::vector<int>(vars.size(), -1),
                .moves_in_sweep = std::vector<bool>(vars.size())};
  const RegisterTile& tile = tiled.choice.registers;
  if (tile.vector_axis >= 0) member.steps[tile.vector_axis] = int64_t{tile.lanes} * tile.vectors;
  for (const Tile& row : tile.rows) member.steps[row.axis] = row.size;
  member.cycles_per_point =
      tiled.choice.cycles / padded_points(member, {member.extents.begin(), member.extents.end()});

  for (const Expr& load : stage.loads()) {
    Access access = describe_access(target_->graph, load, vars);
    const auto same = std::ranges::find(member.accesses, load->buffer, &Access::buffer);
    if (same == member.accesses.end()) {
      member.accesses.push_back(std::move(access));
      continue;
    }
    for (size_t d = 0; d < access.subscripts.size(); ++d) {
      Subscript& all = same->subscripts[d];
      const Subscript& one = access.subscripts[d];
      all = {all.scales, std::min(all.low, one.low), std::max(all.high, one.high),
             all.is_irregular || one.is_irregular || all.scales != one.scales};
    }
  }
  return member;
}

void GroupModel::add(const TiledStage& producer, bool is_needed_outside) {
  const Stage& stage = *producer.stage;
  Member member = describe(producer);
  member.is_stored = is_needed_outside;
  link_readers(member, static_cast<int>(members_.size()));
  // Chunks do not nest.
  if (member.sweep < 0 || is_online(stage)) member.chunk = chunk_of(*target_, member);
  if (member.chunk.axis >= 0) member.sweep = -1;
  members_.push_back(std::move(member));
  writes_.push_back(describe_access(target_->graph,
                                    ir::load(stage.outputs[0], stage.written_indices()),
                                    graph::vars_of(stage.all_axes())));
}

void GroupModel::add_sibling(const TiledStage& sibling, std::vector<int> follows) {
  add(sibling, true);
  members_.back().follows = std::move(follows);
  members_.back().is_sibling = true;
}

std::vector<int> GroupModel::follows_of(const Stage& producer) const {
  std::vector<int> follows(producer.all_axes().size(), kUnset);
  for (const Member& reader : members_) {
    const Stage& reading = *reader.tiled->stage;
    const std::vector<graph::Axis> axes = reading.all_axes();
    for (const Expr& load : reading.loads()) {
      if (std::ranges::count(producer.outputs, load->buffer) == 0) continue;
      for (size_t d = 0; d < load->args.size(); ++d) {
        const auto axis = std::ranges::find(axes, load[d], &graph::Axis::var);
        const bool is_same = axis != axes.end() && axis->end == load->buffer->shape[d];
        agree(follows[axis_of_dimension(producer, d)],
              is_same ? reader.follows[axis - axes.begin()] : -1);
      }
    }
  }
  for (size_t axis = 0; axis < follows.size(); ++axis) {
    // Of a diagonal, only one side can be cut.
    const bool is_first =
        std::ranges::find(follows, follows[axis]) - follows.begin() == static_cast<ptrdiff_t>(axis);
    if (axis >= producer.axes.size() || follows[axis] == kUnset || !is_first) follows[axis] = -1;
  }
  return follows;
}

/// Works out from its readers how the part of `member` in a tile moves.
void GroupModel::link_readers(Member& member, int number) {
  const Stage& stage = *member.tiled->stage;
  member.follows = follows_of(stage);
  int sweep = kUnset;
  for (int r = 0; r < std::ssize(members_); ++r) {
    Member& reader = members_[r];
    for (Access& access : reader.accesses) {
      if (std::ranges::count(stage.outputs, access.buffer) == 0) continue;
      access.producer = number;
      // Results are only computed after the last chunk.
      const ir::Exprs late = ir::collect(reader.tiled->stage->results, Op::Load);
      const bool is_for_terms = std::ranges::none_of(
          late, [&](const Expr& load) { return load->buffer == access.buffer; });
      agree(sweep, reader.chunk.axis >= 0 && is_for_terms ? r : reader.sweep);
      for (size_t d = 0; d < access.subscripts.size(); ++d) {
        for (const auto& scale : access.subscripts[d].scales) {
          const bool moves = reader.sweep >= 0 ? reader.moves_in_sweep[scale.first]
                                               : scale.first == reader.chunk.axis;
          if (moves) member.moves_in_sweep[axis_of_dimension(stage, d)] = true;
        }
      }
    }
  }
  const bool moves = std::ranges::count(member.moves_in_sweep, true) > 0;
  member.sweep =
      (moves || member.tiled->panel_reader) && !member.is_stored ? std::max(sweep, -1) : -1;
}

void GroupModel::fill_sizes(const std::vector<int64_t>& tile,
                            std::vector<std::vector<double>>& sizes) const {
  sizes.resize(members_.size());
  for (size_t m = 0; m < members_.size(); ++m) {
    const Member& member = members_[m];
    sizes[m].assign(member.extents.begin(), member.extents.end());
    for (size_t axis = 0; axis < member.tiled->stage->axes.size(); ++axis) {
      const bool is_whole = (member.is_stored && member.follows[axis] < 0) ||
                            (member.sweep < 0 && member.moves_in_sweep[axis]);
      if (!is_whole)
        sizes[m][axis] =
            member.follows[axis] >= 0 ? static_cast<double>(tile[member.follows[axis]]) : 1;
    }
    if (member.chunk.axis >= 0)
      sizes[m][member.chunk.axis] = static_cast<double>(member.chunk.size);
  }
  for (size_t m = 0; m < members_.size(); ++m) {
    for (const Access& access : members_[m].accesses) {
      for (size_t d = 0; access.producer >= 0 && d < access.subscripts.size(); ++d) {
        double& size =
            sizes[access.producer][axis_of_dimension(*members_[access.producer].tiled->stage, d)];
        size = std::max(size, span(access.subscripts[d], sizes[m], access.shape[d]));
      }
    }
  }
}

std::vector<std::vector<double>> GroupModel::sizes() const {
  std::vector<std::vector<double>> sizes;
  fill_sizes(tile_, sizes);
  return sizes;
}

double GroupModel::transfer_cycles(const Access& access, const std::vector<double>& sizes,
                                   double& bytes) const {
  double elements = 1;
  double runs = 1;
  for (size_t d = 0; d < access.subscripts.size(); ++d) {
    const double count = span(access.subscripts[d], sizes, access.shape[d]);
    if (count < access.shape[d]) runs = elements;
    elements *= count;
  }
  // A gather touches no more than it has points.
  const double points = std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies{});
  bytes = std::min(elements, 4 * points) * access.buffer->type.bytes();
  runs = std::min(runs, points);
  const Machine& machine = target_->machine;
  if (access.bytes <= static_cast<double>(machine.l2_bytes) / 4)
    return (bytes / kL2Bandwidth) + runs;
  const bool fits_l3 = access.bytes <= static_cast<double>(machine.l3_bytes) / 2;
  return (bytes / (fits_l3 ? kL3Bandwidth : kMemoryBandwidth)) + (runs * kStreamStart);
}

GroupModel::Estimate GroupModel::estimate(const std::vector<int64_t>& tile) const {
  struct Fetch {
    const ir::BufferNode* buffer;
    double cycles, bytes;
  };
  const Machine& machine = target_->machine;
  fill_sizes(tile, scratch_sizes_);
  double cycles = 0;
  double live_bytes = 0;
  double panel_bytes = 0;
  double tile_traffic = 0;
  std::vector<Fetch> fetches;
  for (size_t m = 0; m < members_.size(); ++m) {
    const Member& member = members_[m];
    const Stage& stage = *member.tiled->stage;
    const std::vector<double>& sizes = scratch_sizes_[m];
    const Member& host = member.sweep < 0 ? member : members_[member.sweep];
    const double repeats = host.chunk.axis < 0
                               ? 1
                               : static_cast<double>(host.extents[host.chunk.axis]) /
                                     static_cast<double>(host.chunk.size);
    cycles +=
        repeats * (kMemberOverhead + (member.cycles_per_point * padded_points(member, sizes)));

    double bytes = 0;
    const double writing =
        transfer_cycles(writes_[m], sizes, bytes) * static_cast<double>(stage.outputs.size());
    if (member.is_stored) cycles += writing;
    // Panels are cut to fit the cache by their reader's own loops.
    if (member.tiled->panel_reader != nullptr) {
      panel_bytes =
          std::max(panel_bytes, std::min(bytes, static_cast<double>(machine.l2_bytes) / 8));
    } else if (m > 0) {
      live_bytes += bytes * static_cast<double>(stage.outputs.size());
      tile_traffic += 2 * repeats * bytes;
    }
    for (const Access& access : member.accesses) {
      if (access.producer >= 0) continue;
      const double reading = repeats * transfer_cycles(access, sizes, bytes);
      const auto earlier = std::ranges::find(fetches, access.buffer.get(), &Fetch::buffer);
      if (earlier == fetches.end()) {
        fetches.push_back({access.buffer.get(), reading, bytes});
      } else {
        earlier->cycles = std::max(earlier->cycles, reading);
        live_bytes += std::exchange(earlier->bytes, 0);
        tile_traffic += bytes;
      }
    }
  }
  for (const Fetch& fetch : fetches) cycles += fetch.cycles;
  live_bytes += panel_bytes;
  const auto overflow = [&](int64_t cache) {
    return std::clamp(((live_bytes / static_cast<double>(cache)) - 0.45) / 0.55, 0.0, 1.0);
  };
  cycles += tile_traffic *
            std::max({overflow(machine.l1_bytes) / kL2Bandwidth,
                      overflow(machine.l2_bytes) / kL3Bandwidth,
                      overflow(std::max(machine.l3_bytes / machine.threads, 2 * machine.l2_bytes)) /
                          kMemoryBandwidth});

  double tasks = 1;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    tasks *= static_cast<double>(ceil_div(members_[0].extents[axis], tile[axis]));
  }
  const double rounds = std::ceil(tasks / machine.threads) + kImbalance;
  return {(tasks * cycles) + (kTileMemory * storing_cycles(machine, live_bytes)),
          (rounds * cycles) + kThreadOverhead +
              (kTileMemory * storing_cycles(machine, live_bytes * machine.threads))};
}

std::optional<std::pair<int64_t, int64_t>> GroupModel::units(size_t axis) const {
  int64_t panels = 1;
  int64_t preferred = 1;
  double heaviest = 0;
  for (const Member& member : members_) {
    const auto own = std::ranges::find(member.follows, static_cast<int>(axis));
    // Tiles along this axis would all write the same elements.
    if (own == member.follows.end() && member.is_stored) return std::nullopt;
    if (own == member.follows.end()) continue;
    const size_t position = own - member.follows.begin();
    const Stage& stage = *member.tiled->stage;
    panels = std::lcm(panels, panel_width(stage, stage.axes[position].var));
    if (member.steps[position] > 1 && member.tiled->choice.cycles > heaviest) {
      heaviest = member.tiled->choice.cycles;
      preferred = member.steps[position];
    }
  }
  return std::pair{panels, std::lcm(panels, preferred)};
}

Level GroupModel::tasks() const {
  const Stage& root = *members_[0].tiled->stage;
  const Estimate times = estimate(tile_);
  const bool is_cut = !std::equal(tile_.begin(), tile_.end(), members_[0].extents.begin());
  // A named size may outgrow its sample. Tiles that are worth a thread each then take up the rest.
  const double growth =
      members_[0].tiled->is_root ? 1 : std::max(4 * kThreadOverhead / times.serial, 1.0);
  Level level;
  for (int axis = 0; axis < std::ssize(tile_); ++axis) {
    const auto unit = units(axis);
    // A member that does not follow the axis would be computed again for each further tile.
    const bool can_grow = unit && !ir::as_int(root.axes[axis].end) &&
                          std::ranges::all_of(members_, [&](const Member& member) {
                            return member.tiled->panel_reader != nullptr ||
                                   std::ranges::count(member.follows, axis) > 0;
                          });
    if (tile_[axis] < members_[0].extents[axis]) {
      level.tiles.push_back({axis, tile_[axis]});
    } else if (can_grow) {
      // Register tiles along the axis reuse operands, which a short tile would fetch too often.
      const double least = unit->second > 1 ? 128 : 1;
      const double size = std::max(static_cast<double>(tile_[axis]) * growth, least);
      level.tiles.push_back({axis, round_up(static_cast<int64_t>(size), unit->second)});
    }
  }
  if (times.parallel < times.serial || (!is_cut && !level.tiles.empty()))
    level.binding = Binding::Thread;
  return level;
}

std::vector<int64_t> GroupModel::candidates(size_t axis) const {
  const int64_t extent = members_[0].extents[axis];
  const auto unit_sizes = units(axis);
  if (!unit_sizes) return {extent};
  const auto [panels, preferred] = *unit_sizes;
  std::vector<int64_t> sizes{extent};
  const int64_t threads = target_->machine.threads;
  for (int64_t parts = 1; parts < 2 * extent; parts += std::max<int64_t>(parts / 2, 1)) {
    for (const int64_t count : {parts, parts * threads}) {
      const int64_t share = ceil_div(extent, count);
      sizes.push_back(std::min(round_up(share, preferred), extent));
      // Each other length of tail is more code, so register tiles are only cut to share out a few.
      if (extent < 4 * threads * preferred)
        sizes.push_back(std::min(round_up(share, panels), extent));
    }
  }
  std::ranges::sort(sizes, std::greater{});
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

double GroupModel::optimize() {
  std::vector<std::vector<int64_t>> options;
  std::vector<int64_t> whole;
  std::vector<int64_t> least;
  for (size_t axis = 0; axis < tile_.size(); ++axis) {
    options.push_back(candidates(axis));
    whole.push_back(options.back().front());
    least.push_back(options.back().back());
  }
  // From one side alone, the search can stall where no single axis gains.
  const double from_whole = descend(whole, options);
  const double from_least = members_.size() > 1 ? descend(least, options) : from_whole;
  tile_ = from_least < 0.98 * from_whole ? least : whole;
  cycles_ = estimate(tile_).best();
  return cycles_;
}

/// Each round makes the one change of one axis that gains most.
double GroupModel::descend(std::vector<int64_t>& tile,
                           const std::vector<std::vector<int64_t>>& options) const {
  double least = estimate(tile).best();
  for (size_t round = 0; round < (2 * tile.size()) + 1; ++round) {
    std::vector<int64_t> best = tile;
    for (size_t axis = 0; axis < tile.size(); ++axis) {
      std::vector<int64_t> trial = tile;
      for (const int64_t size : options[axis]) {
        trial[axis] = size;
        const double cycles = estimate(trial).best();
        if (cycles >= least * 0.999) continue;
        least = cycles;
        best = trial;
      }
    }
    if (best == tile) break;
    tile = std::move(best);
  }
  return least;
}

}  // namespace einforge::plan
