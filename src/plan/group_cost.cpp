// What a fusion group costs at one tile size.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "plan/group_model.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;

// Bytes a cycle that one core draws from each level, and fixed costs in cycles.
constexpr double kL2Bandwidth = 40;
constexpr double kL3Bandwidth = 16;
constexpr double kMemoryBandwidth = 6;
constexpr double kStreamStart = 30;
constexpr double kMemberOverhead = 25;
// Large tiles save a little traffic, but users count on fusion to save memory.
constexpr double kTileMemory = 16;
// Cores run unevenly, so the last task ends late by some part of a task.
constexpr double kImbalance = 0.03;
// A tile with several loaded ranges has its producers cover the longest that there could be.
constexpr double kRaggedWaste = 4;

/// The work for `count` points, in points: a tail uses whole vectors, and part of a register tile
/// runs at a lower rate than a full one.
double padded(double count, int64_t step, int lanes, bool has_reuse) {
  const double rest = std::fmod(count, static_cast<double>(step));
  if (rest == 0) return count;
  return count - rest +
         std::max(std::ceil(rest / lanes) * lanes, has_reuse ? 0.6 * static_cast<double>(step) : 0);
}

}  // namespace

double storing_cycles(const Machine& machine, double bytes) {
  const auto beyond = [&](int64_t cache) {
    return std::max(bytes - static_cast<double>(cache), 0.0);
  };
  const int64_t private_caches = machine.l2_bytes * machine.threads * 2 / 3;
  return (beyond(private_caches) / 32) + beyond(std::max(machine.l3_bytes, private_caches));
}

double GroupModel::Member::padded_points(const std::vector<double>& sizes) const {
  const RegisterTile& tile = tiled->choice.registers;
  double points = 1;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    points *= steps[axis] == 1
                  ? sizes[axis]
                  : padded(sizes[axis], steps[axis], axis == tile.vector_axis ? tile.lanes : 1,
                           !tile.rows.empty());
  }
  return points;
}

double GroupModel::transfer_cycles(const Access& access, const std::vector<double>& sizes,
                                   double& bytes) const {
  double elements = 1;
  double runs = 1;
  for (size_t d = 0; d < access.subscripts.size(); ++d) {
    const double count = access.subscripts[d].span(sizes, access.shape[d]);
    if (count < access.shape[d]) runs = elements;
    elements *= count;
  }
  // A gather touches no more than it has points.
  const double points = std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies{});
  bytes = std::min(elements, 4 * points) * access.buffer->type.bytes();
  runs = std::min(runs, points);
  const Machine& machine = target_->machine;
  // A model's other weights push each one out of the caches before the next call.
  if (access.is_constant && target_->constant_bytes > machine.l3_bytes &&
      access.bytes > static_cast<double>(machine.l2_bytes) / 4) {
    return (bytes / kMemoryBandwidth) + (runs * kStreamStart);
  }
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
  // A tile may reach past a named size's tiny sample, but it is the sample that is priced.
  std::vector<int64_t> filled = tile;
  double tasks = 1;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    filled[axis] = std::min(tile[axis], members_[0].samples[axis]);
    tasks *= static_cast<double>(ceil_div(members_[0].samples[axis], tile[axis]));
  }
  fill_sizes(filled, scratch_sizes_);
  double cycles = 0;
  double live_bytes = 0;
  double panel_bytes = 0;
  double tile_traffic = 0;
  bool mixes_ranges = false;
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
    cycles += repeats * (kMemberOverhead + (member.cycles_per_point * member.padded_points(sizes)));
    mixes_ranges |= std::ranges::any_of(member.ragged, [&](int axis) {
      return (member.follows[axis] < 0 ? member.extents[axis] : tile[member.follows[axis]]) > 1;
    });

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

  if (mixes_ranges) cycles *= kRaggedWaste;

  const double rounds = std::ceil(tasks / machine.threads) + kImbalance;
  return {(tasks * cycles) + (kTileMemory * storing_cycles(machine, live_bytes)),
          (rounds * cycles) + kThreadOverhead +
              (kTileMemory * storing_cycles(machine, live_bytes * machine.threads))};
}

}  // namespace einforge::plan
