#pragma once

// How to compute a Graph: plain data that names stages and numbers their axes.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "einforge/error.h"

namespace einforge::plan {

/// A plan that is damaged, or does not fit its Graph or the machine.
class PlanError : public Error {
 public:
  using Error::Error;
};

/// Reduces each block of the first inner axis by itself, and then the blocks' results.
struct SplitReduction {
  std::string stage;
  int64_t block = 0;
};

/// Folds the sums that follow the maximum `stage` into it, a block at a time.
struct OnlineSoftmax {
  std::string stage;
  int64_t block = 0;
};

/// Regroups the two narrow integer factors of a sum into the words of a dot instruction.
struct UseDot {
  std::string stage;
  int instruction = 0;
  bool swap_factors = false;
};

/// Leaves a reduction's results to a map, so that each is vectorised along an axis of its own.
struct DetachResults {
  std::string stage;
  int last_axis = 0;  ///< The axis that the bare reduction stores contiguously.
};

/// Gives one operand of a reduction a stage of its own, laid out in the order of its use.
struct Pack {
  std::string stage;
  int operand = 0;      ///< A position in operands_of(stage).
  int panel_axis = -1;  ///< Cut into panels that are stored one after another, if there is one.
  int64_t panel_width = 0;
};

/// Computes a sum over a sliding window with fewer products, by Winograd's minimal filtering.
struct Winograd {
  std::string stage;
  int outputs = 2;  ///< Along each side of a tile.
};

/// A change to the Graph. The stages that it adds are named after the stage that it changes.
using Rewrite = std::variant<SplitReduction, OnlineSoftmax, UseDot, DetachResults, Pack, Winograd>;

/// As the plan's JSON has it.
std::string_view name_of(const Rewrite& rewrite);

/// A number of points along one axis: a position in Stage::all_axes().
struct Tile {
  int axis = 0;
  int64_t size = 1;
  /// On a device: axes outside `axis`, outermost first, that are counted together with it as one.
  std::vector<int> joined;
};

/// The innermost tile, which is straight-line code on registers.
struct RegisterTile {
  int vector_axis = -1;  ///< None means scalar code.
  int lanes = 1;
  int vectors = 1;
  std::vector<Tile> rows;  ///< Unrolled axes other than the vector axis.
  int unrolled_inner = 0;  ///< How many of the last inner axes are unrolled whole.
  int prefetch_bytes = 0;  ///< How far ahead of its streams the innermost loop prefetches.
  bool streams = false;    ///< Whether it asks for its stores to pass the caches by.
  int steps = 1;           ///< How many steps of the last inner loop each of its turns takes.
  /// The name of the instruction that folds the whole tile: a warp's on a device, or one of AMX.
  std::string instruction;
  /// Whether the tiles that pass over one block of panels share out prefetching the next.
  bool prefetches_block = false;
  /// Whether it prefetches, before its inner loops, what its results will load and store.
  bool prefetches_results = false;
};

/// Who takes the tiles of a level.
enum class Binding : uint8_t {
  Serial,
  Thread,  ///< Of a CPU.
  Block,   ///< A device's thread blocks. Each group for a device has them as its first level.
  Warp,
  Lane,  ///< The threads of a warp or, if there is no Warp level, of a block.
};

struct Nest;

/// Loops over tiles, outermost first, and the producers that are computed for each tile.
struct Level {
  std::vector<Tile> tiles;
  Binding binding = Binding::Serial;
  std::vector<Nest> attached;
  /// On a device: for how many turns of a Serial level shared memory holds the operands at once.
  int buffers = 1;
};

/// The loops of one stage.
struct Nest {
  std::string stage;
  std::vector<Level> levels;
  std::vector<int> order;  ///< Of the loops over register tiles: all of Stage::axes.
  RegisterTile registers;
  /// For a stage that is attached only because it shares producers, and so has no reader to take
  /// its region from: its axis that each tile of the group's first level cuts. On a device, its
  /// axis for each of the group's rows.
  std::vector<int> follows;
  /// On a device: whether the pieces of a row are computed or loaded again wherever they are read,
  /// and not held in registers.
  bool recomputes = false;
};

struct Plan {
  std::vector<Rewrite> rewrites;
  std::vector<Nest> prepare;  ///< Fusion groups that need only constants.
  std::vector<Nest> run;
  int warp_size = 0;  ///< Of the device that it is for, or 0 for a CPU.
};

std::string to_json(const Plan& plan);
/// Throws PlanError.
Plan plan_from_json(const std::string& text);

}  // namespace einforge::plan
