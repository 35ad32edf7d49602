// The search for a fusion group's tile size.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/cases.h"
#include "plan/group_model.h"
#include "support/integer.h"

namespace einforge::plan {

using graph::Stage;

namespace {

/// How many points along `var` share each block that `stage` reads of an intermediate. A tile that
/// cut through a block would have it computed twice.
int64_t block_width(const Target& target, const Stage& stage, const ir::Expr& var) {
  constexpr int64_t kWidest = 8;
  int64_t width = 1;
  for (const ir::Expr& load : ir::collect(stage.results, ir::Op::Load)) {
    for (const ir::Expr& subscript : load->args) {
      if (subscript.op() != ir::Op::FloorDiv || subscript[0] != var) continue;
      const int64_t divisor = ir::as_int(subscript[1]).value_or(1);
      if (divisor <= kWidest && target.is_intermediate(load->buffer))
        width = std::max(width, divisor);
    }
  }
  return width;
}

}  // namespace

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
    const ir::Expr& var = stage.axes[position].var;
    panels = std::lcm(panels, std::lcm(panel_width(stage, var), block_width(*target_, stage, var)));
    if (case_axis(stage) == static_cast<int>(position)) return std::nullopt;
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
      members_[0].tiled->is_root ? 1 : std::max(2 * kThreadOverhead / times.serial, 1.0);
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
      const double size = std::max(static_cast<double>(members_[0].samples[axis]) * growth, least);
      level.tiles.push_back({axis, round_up(static_cast<int64_t>(size), unit->second)});
    }
  }
  // Tiles that were too few for threads at a tiny sample may be many at a call.
  const bool may_outgrow =
      members_[0].samples != std::vector(members_[0].extents.begin(),
                                         members_[0].extents.begin() + std::ssize(tile_)) &&
      times.serial > kThreadOverhead / 2;
  if (uses_threads_.value_or(times.parallel < times.serial || may_outgrow) ||
      (!is_cut && !level.tiles.empty()))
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

void GroupModel::optimize() {
  std::vector<std::vector<int64_t>> options;
  for (size_t axis = 0; axis < tile_.size(); ++axis) options.push_back(candidates(axis));
  search(options);
}

void GroupModel::decide_tasks() {
  Decisions& decisions = target_->decisions;
  const std::string& name = members_[0].tiled->stage->name();
  if (target_->machine.threads > 1) {
    const Estimate times = estimate(tile_);
    const bool by_model = times.parallel < times.serial;
    // No measurement is needed where threads save many times what they cost. Nor is one to be
    // trusted on very little work: that cost changes severalfold with where the threads land.
    const bool is_clear = times.serial - times.parallel > 10 * kThreadOverhead ||
                          (!by_model && times.serial < 2.5 * kThreadOverhead);
    if (!is_clear && decisions.pick_flag(name, "threads", by_model) != by_model) {
      uses_threads_ = !by_model;
      optimize();
    }
  }
  std::vector<std::vector<int64_t>> options;
  for (size_t axis = 0; axis < tile_.size(); ++axis) options.push_back(candidates(axis));
  for (size_t axis = 0; axis < tile_.size(); ++axis) {
    // Sizes that the model finds alike, or near its own, come first.
    std::vector<std::pair<double, int64_t>> ranked;
    std::vector<int64_t> trial = tile_;
    for (const int64_t size : options[axis]) {
      trial[axis] = size;
      const double distance =
          std::log(static_cast<double>(size) / static_cast<double>(tile_[axis]));
      ranked.emplace_back(std::min(cost_of(trial) / cycles_, 1.5) + (0.1 * std::abs(distance)),
                          size);
    }
    std::ranges::sort(ranked);
    std::vector<int64_t> others;
    for (const auto& entry : ranked) others.push_back(entry.second);
    const int64_t size = decisions.pick(name, "task" + std::to_string(axis), tile_[axis], others);
    options[axis] = {size};
    if (size != tile_[axis]) search(options);
  }
}

double GroupModel::cost_of(const std::vector<int64_t>& tile) const {
  const auto [serial, parallel] = estimate(tile);
  return uses_threads_.value_or(parallel < serial) ? parallel : serial;
}

void GroupModel::search(const std::vector<std::vector<int64_t>>& options) {
  std::vector<int64_t> whole;
  std::vector<int64_t> least;
  for (const std::vector<int64_t>& sizes : options) {
    whole.push_back(sizes.front());
    least.push_back(sizes.back());
  }
  // From one side alone, the search can stall where no single axis gains.
  const double from_whole = descend(whole, options);
  const double from_least = members_.size() > 1 ? descend(least, options) : from_whole;
  tile_ = from_least < 0.98 * from_whole ? least : whole;
  cycles_ = cost_of(tile_);
}

/// Each round makes the one change of one axis that gains most.
double GroupModel::descend(std::vector<int64_t>& tile,
                           const std::vector<std::vector<int64_t>>& options) const {
  double least = cost_of(tile);
  for (size_t round = 0; round < (2 * tile.size()) + 1; ++round) {
    std::vector<int64_t> best = tile;
    for (size_t axis = 0; axis < tile.size(); ++axis) {
      std::vector<int64_t> trial = tile;
      for (const int64_t size : options[axis]) {
        trial[axis] = size;
        const double cycles = cost_of(trial);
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
