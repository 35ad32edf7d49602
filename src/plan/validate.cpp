#include "plan/validate.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/analysis.h"
#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/amx.h"
#include "plan/rewrite.h"

namespace einforge::plan {
namespace {

using graph::Stage;

constexpr int kMaxLanes = 64;
constexpr int64_t kMaxUnrolled = 256;
constexpr int kMaxSteps = 8;
constexpr int kMaxPrefetchBytes = 1 << 20;
constexpr size_t kMaxTileLoops = 64;

void check_vector_axis(const Stage& stage, const RegisterTile& tile) {
  const std::string& name = stage.name();
  const std::vector<graph::Axis> axes = stage.all_axes();
  if (tile.vector_axis == -1) {
    require(tile.lanes == 1 && tile.vectors == 1, "'{}' has lanes but no vector axis", name);
    return;
  }
  require(tile.vector_axis >= 0 && tile.vector_axis < std::ssize(axes), "'{}' has no axis {}", name,
          tile.vector_axis);
  require(tile.lanes > 1 && tile.lanes <= kMaxLanes && std::has_single_bit<unsigned>(tile.lanes),
          "'{}' cannot have {} lanes", name, tile.lanes);
  require(!has_opaque_values(stage), "'{}' has a custom type, which cannot be vectorised", name);
  const graph::Axis& axis = axes[tile.vector_axis];
  if (tile.vector_axis < std::ssize(stage.axes)) {
    require(can_tile_in_registers(stage, axis.var), "'{}' has ranges that differ by lane", name);
    return;
  }
  require(may_reorder_inner(stage), "'{}' must be folded in order", name);
  require(can_vectorize_inner(stage, axis), "a range of '{}' depends on its vector axis", name);
  for (const Tile& row : tile.rows) {
    require(!ir::contains(axis.end - axis.begin, axes[row.axis].var) &&
                !ir::contains(axis.begin, axes[row.axis].var),
            "the vector axis of '{}' has a range that differs by row", name);
  }
}

void check_registers(const Stage& stage, const RegisterTile& tile) {
  const std::string& name = stage.name();
  int64_t unrolled = tile.vectors;
  require(unrolled > 0 && unrolled <= kMaxUnrolled, "'{}' has {} vectors", name, tile.vectors);
  require(tile.rows.size() <= 2, "'{}' unrolls more than two axes", name);
  for (const Tile& row : tile.rows) {
    require(row.axis >= 0 && row.axis < std::ssize(stage.axes) && row.axis != tile.vector_axis &&
                std::ranges::count(tile.rows, row.axis, &Tile::axis) == 1 &&
                can_tile_in_registers(stage, stage.axes[row.axis].var),
            "'{}' cannot unroll axis {}", name, row.axis);
    require(row.size > 0 && row.size <= kMaxUnrolled / unrolled,
            "the register tile of '{}' is too large", name);
    unrolled *= row.size;
  }
  require(tile.unrolled_inner >= 0 && tile.unrolled_inner <= std::ssize(stage.inner) &&
              tile.prefetch_bytes >= 0 && tile.prefetch_bytes <= kMaxPrefetchBytes &&
              tile.steps >= 1 && tile.steps <= kMaxSteps,
          "the register tile of '{}' has a setting out of range", name);
  check_vector_axis(stage, tile);
  if (!tile.instruction.empty()) check_amx(stage, tile);
}

void check_loops(const Stage& stage, const Nest& nest, bool is_root) {
  const std::vector<graph::Axis> axes = stage.all_axes();
  const arith::Box box = graph::whole_box(stage);
  size_t loops = 0;
  for (const Level& level : nest.levels) {
    const bool is_parallel = level.binding == Binding::Thread;
    require(!is_parallel || (is_root && &level == nest.levels.data()),
            "only the first level of a group goes to threads, not one of '{}'", nest.stage);
    for (const Tile& tile : level.tiles) {
      require(tile.axis >= 0 && tile.axis < std::ssize(axes) && tile.size > 0 &&
                  tile.size < kMaxTileSize && ++loops <= kMaxTileLoops &&
                  std::ranges::count(level.tiles, tile.axis, &Tile::axis) == 1,
              "'{}' cannot have a tile of {} on axis {}", nest.stage, tile.size, tile.axis);
      require(tile.axis < std::ssize(stage.axes) || (!is_parallel && may_reorder_inner(stage) &&
                                                     box.at(axes[tile.axis].var).is_bounded()),
              "'{}' cannot be tiled on its inner axis {}", nest.stage, tile.axis);
    }
  }
  std::vector<int> every_axis(stage.axes.size());
  std::iota(every_axis.begin(), every_axis.end(), 0);
  require(std::ranges::is_permutation(nest.order, every_axis),
          "the loop order of '{}' does not list each axis once", nest.stage);
  check_registers(stage, nest.registers);
}

void check_follows(const Stage& root, const Level& level, const Stage& stage,
                   const std::vector<int>& follows) {
  bool partitions = follows.size() == level.tiles.size();
  for (size_t i = 0; partitions && i < follows.size(); ++i) {
    const int own = follows[i];
    const int theirs = level.tiles[i].axis;
    partitions = own >= 0 && own < std::ssize(stage.axes) &&
                 std::ranges::count(follows, own) == 1 && theirs < std::ssize(root.axes) &&
                 stage.axes[own].end == root.axes[theirs].end;
  }
  require(partitions, "the tiles of '{}' do not partition '{}'", root.name(), stage.name());
}

/// Follows the plan in the order of execution, tracking which tensors can be read.
class Validator {
 public:
  explicit Validator(const graph::Graph& graph)
      : graph_(graph), reads_(graph::reads_of(graph)), outputs_(graph::stored_buffers(graph)) {
    for (const Stage& stage : graph.stages) placement_.stages.emplace(stage.name(), &stage);
  }

  Placement run(const Plan& plan) {
    is_for_device_ = plan.warp_size != 0;
    for (const graph::Port& port : graph_.constants) available_.insert(port.buffer);
    for (const Nest& root : plan.prepare) visit(root, true);
    const graph::BufferSet prepared = graph::prepared_buffers(graph_);
    for (const Stage* stage : order_) {
      require(prepared.contains(stage->outputs[0]), "'{}' is not a constant", stage->name());
    }
    for (const graph::Port& port : graph_.inputs) available_.insert(port.buffer);
    for (const Nest& root : plan.run) visit(root, true);
    for (const Stage& stage : graph_.stages) {
      require(positions_.contains(&stage), "it leaves out '{}'", stage.name());
    }
    return std::move(placement_);
  }

 private:
  void visit(const Nest& nest, bool is_root) {
    require(placement_.stages.contains(nest.stage), "the program has no stage '{}'", nest.stage);
    const Stage& stage = placement_.of(nest);
    require(stage.kind != graph::StageKind::Extern || (is_root && nest.levels.empty()),
            "'{}' is computed by an extern, so it has no tiles and is in none", nest.stage);
    if (!is_for_device_) check_loops(stage, nest, is_root);
    if (stage.target) {
      require(is_root && available_.erase(stage.target) > 0, "the update '{}' is out of place",
              nest.stage);
    }
    const size_t first_inside = order_.size();
    for (const Level& level : nest.levels) {
      for (const Nest& attached : level.attached) visit(attached, false);
    }
    for (const ir::Expr& load : stage.loads()) {
      require(available_.contains(load->buffer), "'{}' runs where '{}' is not available",
              nest.stage, load->buffer->name);
    }
    require(positions_.emplace(&stage, order_.size()).second, "it computes '{}' twice", nest.stage);
    order_.push_back(&stage);
    available_.insert(stage.outputs.begin(), stage.outputs.end());
    if (!is_root) placement_.attached.insert(stage.outputs.begin(), stage.outputs.end());
    for (const Level& level : nest.levels) {
      for (const Nest& attached : level.attached) {
        const bool may_escape = is_root && &level == nest.levels.data();
        if (!leave(placement_.of(attached), first_inside, may_escape)) {
          require(may_escape && !is_for_device_, "nothing reads '{}' where it is attached",
                  attached.stage);
          check_follows(stage, level, placement_.of(attached), attached.follows);
        }
      }
    }
  }

  /// At the end of the loops that `stage` is attached to. Returns whether anything in them read it.
  bool leave(const Stage& stage, size_t first_inside, bool may_escape) {
    bool read_inside = false;
    bool escapes = false;
    for (const ir::Buffer& output : stage.outputs) {
      escapes |= outputs_.contains(output);
      for (const graph::Read& read : reads_[output]) {
        const auto position = positions_.find(&graph_.stages[read.stage]);
        (position != positions_.end() && position->second >= first_inside ? read_inside : escapes) =
            true;
      }
    }

    require(may_escape || !escapes, "'{}' is needed outside its tile", stage.name());
    if (escapes || !read_inside) {
      placement_.escaping.insert(&stage);
    } else {
      for (const ir::Buffer& output : stage.outputs) available_.erase(output);
    }
    return read_inside;
  }

  const graph::Graph& graph_;
  std::unordered_map<ir::Buffer, std::vector<graph::Read>> reads_;
  graph::BufferSet outputs_;
  graph::BufferSet available_;
  std::vector<const Stage*> order_;
  std::unordered_map<const Stage*, size_t> positions_;
  Placement placement_;
  bool is_for_device_ = false;  ///< Its emitters check their own loops.
};

}  // namespace

arith::Box Placement::ranges_in(const Stage& stage, arith::Box tile) const {
  return graph::with_inner_ranges(
      stage, std::move(tile), [&](const ir::Buffer& buffer) { return !attached.contains(buffer); });
}

Placement validate(const graph::Graph& graph, const Plan& plan) {
  return Validator(graph).run(plan);
}

}  // namespace einforge::plan
