#pragma once

// A fusion group as the planner sees it: what one tile of its last stage needs, and what it costs.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "plan/tile_model.h"

namespace einforge::plan {

/// What a rewrite or the tuner may ask of a stage and its readers.
enum class Wish : uint8_t { None, Apart, Joined };

/// A stage with its register tile chosen.
struct TiledStage {
  const graph::Stage* stage = nullptr;
  TileChoice choice;
  const graph::Stage* panel_reader = nullptr;  ///< For a panel pack, the reduction that it feeds.
  bool is_shared_pack = false;  ///< A panel pack that is made whole, for all tasks to read.
  bool is_root = false;  ///< Each of its points is worth a thread, whatever the sample sizes say.
  Wish wish = Wish::None;

  void share_pack() {
    is_shared_pack = true;
    panel_reader = nullptr;
  }
};

/// The price of scratch, apart from its traffic: pages must be found and cleared, and memory is
/// worth saving.
double storing_cycles(const Machine& machine, double bytes);

class GroupModel {
 public:
  /// How one subscript of a load moves with its stage's axes.
  struct Subscript {
    std::vector<std::pair<int, double>> scales;  ///< By axis.
    double low = 0, high = 0;                    ///< The offsets, over all such loads.
    bool is_irregular = false;

    /// How many of the `whole` values it covers, while its stage covers `sizes` points by axis.
    [[nodiscard]] double span(const std::vector<double>& sizes, double whole) const;
  };
  struct Access {
    ir::Buffer buffer;
    std::vector<Subscript> subscripts;
    std::vector<double> shape;
    double bytes = 0;
    int producer = -1;  ///< A member, or -1.
    bool is_constant = false;
  };
  struct Member {
    const TiledStage* tiled = nullptr;
    std::vector<int64_t> extents;
    std::vector<int64_t> samples;  ///< Of Stage::axes. A named size's extent may be larger.
    /// The axes by which it loads a range over an intermediate.
    std::vector<int> ragged;
    std::vector<int64_t> steps;  ///< Of its register tile, by axis.
    std::vector<Access> accesses;
    double cycles_per_point = 0;
    bool is_stored = false;  ///< Whole, because something outside the group reads it.
    bool is_sibling = false;
    /// A chunk of one of its inner axes, for which producers can be computed; axis -1 if none.
    Tile chunk{-1};
    int sweep = -1;                     ///< The member that computes it a chunk at a time, or -1.
    std::vector<int> follows;           ///< By axis: the root's axis whose tile is its own, or -1.
    std::vector<bool> moves_in_sweep;   ///< By axis.
    std::vector<double> least_offsets;  ///< By dimension, of its readers' subscripts.

    /// The work for `sizes` points by axis, counted in points of full register tiles.
    [[nodiscard]] double padded_points(const std::vector<double>& sizes) const;
  };

  GroupModel(const Target& target, const TiledStage& root);

  /// Adds a producer of the members so far. Call optimize() afterwards.
  void add(const TiledStage& producer, bool is_needed_outside);

  /// Adds a stage that no member reads, so that it can share their producers.
  void add_sibling(const TiledStage& sibling, std::vector<int> follows);

  /// By axis of `producer`: the root's axis whose tile its readers so far would give it, or -1.
  [[nodiscard]] std::vector<int> follows_of(const graph::Stage& producer) const;

  /// Searches for the tile that finishes soonest.
  void optimize();

  /// Offers the tile's sizes and the use of threads as decisions. The model fits the sizes that are
  /// not overridden to those that are.
  void decide_tasks();

  [[nodiscard]] double cycles() const { return cycles_; }
  /// The tiles of the root, and whether they go to threads.
  [[nodiscard]] Level tasks() const;
  /// The root, and then each producer after its readers.
  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  /// For each member, the points along each of its axes in one tile.
  [[nodiscard]] std::vector<std::vector<double>> sizes() const;

 private:
  static constexpr double kThreadOverhead = 13000;  ///< Cycles to start and join a team.

  struct Estimate {
    double serial, parallel;
  };

  [[nodiscard]] Member describe(const TiledStage& tiled) const;
  void link_readers(Member& member, int number);
  void fill_sizes(const std::vector<int64_t>& tile, std::vector<std::vector<double>>& sizes) const;
  [[nodiscard]] Estimate estimate(const std::vector<int64_t>& tile) const;
  [[nodiscard]] double transfer_cycles(const Access& access, const std::vector<double>& sizes,
                                       double& bytes) const;
  /// What a tile along a root axis must be a multiple of, and what it had best be; nothing if the
  /// axis must stay whole.
  [[nodiscard]] std::optional<std::pair<int64_t, int64_t>> units(size_t axis) const;
  [[nodiscard]] std::vector<int64_t> candidates(size_t axis) const;
  void search(const std::vector<std::vector<int64_t>>& options);
  [[nodiscard]] double cost_of(const std::vector<int64_t>& tile) const;
  double descend(std::vector<int64_t>& tile,
                 const std::vector<std::vector<int64_t>>& options) const;

  const Target* target_;
  std::vector<Member> members_;
  std::vector<Access> writes_;  ///< One for each member.
  std::vector<int64_t> tile_;
  double cycles_ = 0;
  std::optional<bool> uses_threads_;  ///< Where that is not left to the model.
  mutable std::vector<std::vector<double>> scratch_sizes_;
};

}  // namespace einforge::plan
