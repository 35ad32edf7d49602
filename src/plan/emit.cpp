#include "plan/emit.h"

#include <algorithm>

#include "graph/analysis.h"
#include "graph/externs.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "plan/emit_tile.h"
#include "plan/gpu/forms.h"
#include "plan/regions.h"
#include "plan/rewrite.h"
#include "plan/validate.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using ir::Expr;
using ir::Stmt;

using Moves = std::unordered_map<ir::Buffer, Storage>;

/// Redirects accesses to tensors to where they are stored.
Stmt relocate(const Stmt& body, const Moves& moves) {
  if (moves.empty()) return body;
  ir::Rewriter loads([&](const Expr& e) {
    const auto move = moves.find(e->buffer);
    if (move == moves.end()) return e;
    const Expr moved = move->second.load(e->args);
    return ir::with_buffer(e, moved->buffer, moved->args);
  });
  return ir::map_stmts(ir::map_exprs(body, std::ref(loads)), [&](const Stmt& stmt) -> Stmt {
    if (const auto* write = ir::as<ir::Store>(stmt); write && moves.contains(write->buffer)) {
      return moves.at(write->buffer).store(write->indices, write->value);
    }
    // A tile is in the cache already.
    const auto* hint = ir::as<ir::Prefetch>(stmt);
    if (hint == nullptr || !moves.contains(hint->buffer)) return stmt;
    const ir::Buffer& home = moves.at(hint->buffer).buffer;
    return home->scope == ir::Scope::Tile ? nullptr : ir::prefetch(home, hint->indices);
  });
}

/// Rows start on cache lines, and do not all fall into the same cache sets.
Expr padded_row(const Expr& extent, ir::Type type) {
  constexpr int64_t kLine = 64;
  const int64_t bytes = ir::as_int(extent).value_or(0) * type.bytes();
  if (bytes <= 2 * kLine || kLine % type.bytes() != 0) return extent;
  const int64_t aligned = round_up(bytes, kLine);
  return ir::index((aligned + (aligned % 1024 == 0 ? kLine : 0)) / type.bytes());
}

/// The rows of a register tile would otherwise share one cache set, where rows are whole pages.
void pad_scratch(const graph::Graph& graph, const std::vector<ir::Buffer>& stored, Moves& moves) {
  constexpr int64_t kAliasing = 1024;
  const graph::BufferSet rigid = graph::stored_buffers(graph);
  for (const ir::Buffer& buffer : stored) {
    ir::Exprs shape = buffer->shape;
    if (shape.size() < 2 || rigid.contains(buffer) || moves.contains(buffer)) continue;
    const int64_t bytes = ir::as_int(shape.back()).value_or(0) * buffer->type.bytes();
    if (bytes == 0 || bytes % kAliasing != 0) continue;
    shape.back() = padded_row(shape.back(), buffer->type);
    moves[buffer] = {ir::make_buffer(buffer->name, buffer->type, std::move(shape)), {}};
  }
}

/// The state of the loops around a point in one nest.
struct Position {
  arith::Box box;
  Chunk chunk;
};

class Emitter {
 public:
  Emitter(const graph::Graph& graph, const Plan& plan, const device::Profile* gpu)
      : graph_(graph), placement_(validate(graph, plan)), gpu_(gpu) {}

  Stmt emit_groups(const std::vector<Nest>& roots) {
    ir::Stmts groups;
    for (const Nest& root : roots) {
      facts_ = graph_.simplifier({});
      const Stage& stage = placement_.of(root);
      if (gpu_ != nullptr) {
        groups.push_back(stage.kind == graph::StageKind::Extern
                             ? ir::statement(ir::Evaluate{graph::call_of(stage)})
                             : gpu::emit_group({graph_, placement_, *gpu_}, root));
        continue;
      }
      arith::Box box;
      for (const graph::Axis& axis : stage.axes)
        box[axis.var] = arith::Range::from(axis.begin, axis.end);
      Stmt group = stage.kind == graph::StageKind::Extern
                       ? ir::statement(ir::Evaluate{graph::call_of(stage)})
                       : emit_level(root, 0, 0, start_of(root, box));
      const auto* outer = ir::as<ir::For>(group);
      if (outer == nullptr || outer->kind != ir::LoopKind::Parallel) {
        group = ir::loop(ir::var("once"), ir::index(0), ir::index(1), ir::LoopKind::Serial, group);
      }
      groups.push_back(group);
    }
    return ir::seq(groups);
  }

  /// The tensors that these groups store whole.
  std::vector<ir::Buffer> stored_by(const std::vector<Nest>& roots) const {
    std::vector<ir::Buffer> buffers;
    for (const Nest& root : roots) {
      std::vector<const Stage*> stages{&placement_.of(root)};
      for (const Nest& member :
           root.levels.empty() ? std::vector<Nest>{} : root.levels[0].attached) {
        if (placement_.escaping.contains(&placement_.of(member)))
          stages.push_back(&placement_.of(member));
      }
      for (const Stage* stage : stages) {
        buffers.insert(buffers.end(), stage->outputs.begin(), stage->outputs.end());
      }
    }
    return buffers;
  }

  /// The tensors of the nests so far that ask for streaming stores.
  [[nodiscard]] const std::vector<ir::Buffer>& streamed() const { return streamed_; }

 private:
  /// What comes after `box` is taken to lie beside it, along the vector axis.
  [[nodiscard]] Position start_of(const Nest& nest, arith::Box box) const {
    Position start{std::move(box)};
    const std::vector<graph::Axis>& axes = placement_.of(nest).axes;
    if (const int vector = nest.registers.vector_axis; vector >= 0 && vector < std::ssize(axes)) {
      start.chunk.to_next[axes[vector].var] = start.box.at(axes[vector].var).extent();
    }
    return start;
  }

  /// The loops of `nest` from tile number `tile` of level `level` inward.
  Stmt emit_level(const Nest& nest, size_t level, size_t tile, const Position& at) {
    if (level == nest.levels.size()) {
      const std::vector<ir::Buffer>& outputs = placement_.of(nest).outputs;
      if (nest.registers.streams) streamed_.insert(streamed_.end(), outputs.begin(), outputs.end());
      return emit_register_tiles(graph_, placement_.of(nest), nest, at.box, at.chunk, facts_);
    }
    if (tile < nest.levels[level].tiles.size()) return emit_tile_loop(nest, level, tile, at);
    if (nest.levels[level].attached.empty()) return emit_level(nest, level + 1, 0, at);

    const Regions regions = infer_regions(placement_, nest, level, at.box, facts_);
    Moves moves;
    std::vector<ir::Buffer> scratch;
    ir::Stmts steps;
    for (const Nest& attached : nest.levels[level].attached) {
      const Stage& stage = placement_.of(attached);
      const Region& region = regions.at(&stage);
      if (!placement_.escaping.contains(&stage)) {
        for (const ir::Buffer& output : stage.outputs) {
          moves[output] = tile_storage(output->name, output->type, output->shape, region);
          scratch.push_back(moves[output].buffer);
        }
      }
      steps.push_back(emit_level(attached, 0, 0, start_of(attached, box_of(stage, region))));
    }
    steps.push_back(emit_level(nest, level + 1, 0, at));
    Stmt body = relocate(ir::seq(steps), moves);
    for (const ir::Buffer& buffer : scratch) body = ir::allocate(buffer, body);
    return body;
  }

  Stmt emit_tile_loop(const Nest& nest, size_t level, size_t tile, const Position& at) {
    const Stage& stage = placement_.of(nest);
    const int axis_number = nest.levels[level].tiles[tile].axis;
    const int64_t size = nest.levels[level].tiles[tile].size;
    const graph::Axis axis = stage.all_axes()[axis_number];
    const bool is_inner = axis_number >= std::ssize(stage.axes);
    const arith::Range range = placement_.ranges_in(stage, at.box).at(axis.var);
    const Expr extent = facts_(range.extent());
    // Even an empty reduction has to store its identity.
    const Expr count = facts_(ir::max(ir::ceil_div(extent, size), ir::index(is_inner ? 1 : 0)));
    const Expr step = ir::var(axis.var->name + std::to_string(level));
    facts_.bind(step, ir::index(0), count);

    Position inside = at;
    const Expr first = facts_(range.first + step * size);
    inside.box[axis.var] = {first,
                            facts_(first + ir::min(ir::index(size), extent - step * size) - 1)};
    // The simplifier cannot always see that such a tile is never empty.
    if (size == 1 && !is_inner) inside.box[axis.var].last = first;
    if (nest.registers.prefetches_block) {
      // After its last tile, the loops outside take their step.
      const Expr is_last = ir::eq(step, count - 1);
      inside.chunk.to_next.try_emplace(axis.var, ir::index(0));
      for (auto& [var, distance] : inside.chunk.to_next) {
        const int64_t own = var == axis.var ? size : 0;
        distance = facts_(ir::select(is_last, distance - step * own, ir::index(own)));
      }
    }
    std::vector<ir::Buffer> scratch;
    if (is_inner && !ir::is_const(count, 1)) {
      if (at.chunk.partial.empty()) scratch = start_chunks(nest, inside);
      inside.chunk.is_first = ir::logical_and(at.chunk.is_first, ir::eq(step, ir::index(0)));
      inside.chunk.is_last = ir::logical_and(at.chunk.is_last, ir::eq(step, count - 1));
    }
    const bool is_parallel = nest.levels[level].binding == Binding::Thread;
    Stmt body = ir::loop(step, ir::index(0), count,
                         is_parallel ? ir::LoopKind::Parallel : ir::LoopKind::Serial,
                         emit_level(nest, level, tile + 1, inside));
    for (const ir::Buffer& buffer : scratch) body = ir::allocate(buffer, body);
    return body;
  }

  /// Finds a place for the state between chunks of a reduction, and returns what to allocate.
  std::vector<ir::Buffer> start_chunks(const Nest& nest, Position& at) {
    const Stage& stage = placement_.of(nest);
    const bool widen = stage.reducer.kind == graph::ReducerKind::Sum &&
                       stage.reducer.state[0].type() == ir::kFloat32 && has_many_chunks(nest);
    if (!widen && stage.reducer.state.size() == 1 &&
        stage.outputs[0]->type == stage.reducer.state[0].type()) {
      at.chunk.partial = {{stage.outputs[0], {}}};
      return {};
    }
    Region region;
    for (const graph::Axis& axis : stage.axes) region.push_back(at.box.at(axis.var));
    std::vector<ir::Buffer> scratch;
    for (const Expr& state : stage.reducer.state) {
      at.chunk.partial.push_back(tile_storage(stage.name() + "." + state->name,
                                              widen ? ir::kFloat64 : state.type(),
                                              stage.outputs[0]->shape, region));
      scratch.push_back(at.chunk.partial.back().buffer);
    }
    return scratch;
  }

  /// Whether adding up the chunks in float32 could lose digits.
  bool has_many_chunks(const Nest& nest) {
    constexpr double kMany = 128;
    const Stage& stage = placement_.of(nest);
    const arith::Box box = graph::whole_box(stage);
    std::unordered_map<int, int64_t> smallest;
    for (const Level& level : nest.levels) {
      for (const auto& [axis, size, joined] : level.tiles) {
        if (axis < std::ssize(stage.axes)) continue;
        const auto entry = smallest.emplace(axis, size).first;
        entry->second = std::min(entry->second, size);
      }
    }
    double chunks = 1;
    for (const auto& [axis, size] : smallest) {
      const Expr extent = facts_(box.at(stage.all_axes()[axis].var).extent());
      chunks *=
          std::max(static_cast<double>(facts_.bounds(extent).hi) / static_cast<double>(size), 1.0);
    }
    return chunks > kMany;
  }

  Storage tile_storage(const std::string& name, ir::Type type, const ir::Exprs& whole,
                       const Region& region) {
    Storage storage;
    ir::Exprs shape;
    for (size_t d = 0; d < region.size(); ++d) {
      shape.push_back(capacity_of(region[d], whole[d], facts_));
      storage.origin.push_back(region[d].first);
    }
    if (shape.size() > 1) shape.back() = padded_row(shape.back(), type);
    storage.buffer = ir::make_buffer(name, type, std::move(shape), ir::Scope::Tile);
    return storage;
  }

  const graph::Graph& graph_;
  Placement placement_;
  const device::Profile* gpu_;
  arith::Simplifier facts_;
  std::vector<ir::Buffer> streamed_;
};

}  // namespace

ir::Module emit(const graph::Graph& graph, const Plan& plan, const device::Profile* gpu) {
  const auto kind = [](int warp_size) {
    return warp_size == 0 ? "a CPU" : fmt::format("a device with warps of {}", warp_size);
  };
  const int warp_size = gpu != nullptr ? gpu->warp_size : 0;
  require(plan.warp_size == warp_size, "it is for {}, and this is {}", kind(plan.warp_size),
          kind(warp_size));
  Emitter emitter(graph, plan, gpu);
  Moves versions;
  for (const Stage& stage : graph.stages) {
    if (!stage.target) continue;
    const auto earlier = versions.find(stage.target);
    const ir::Buffer home = earlier == versions.end() ? stage.target : earlier->second.buffer;
    versions[stage.outputs[0]] = {home, {}};
  }

  if (gpu == nullptr) pad_scratch(graph, emitter.stored_by(plan.run), versions);

  ir::Module module{.prepare = emitter.emit_groups(plan.prepare),
                    .run = relocate(emitter.emit_groups(plan.run), versions)};
  module.streamed = emitter.streamed();
  for (const graph::Port& port : graph.inputs) module.arguments.push_back(port.buffer);
  for (const graph::Port& port : graph.outputs) {
    const auto version = versions.find(port.buffer);
    const ir::Buffer& home = version == versions.end() ? port.buffer : version->second.buffer;
    module.arguments.push_back(graph.updated_input(port.buffer) ? nullptr : home);
  }
  for (const graph::Port& port : graph.constants) module.constants.push_back(port.buffer);
  for (const ir::Buffer& buffer : emitter.stored_by(plan.prepare))
    module.constants.push_back(buffer);
  ir::Exprs sizes;
  for (const graph::Size& size : graph.sizes) sizes.push_back(size.var);
  ir::verify(module.prepare, {});
  ir::verify(module.run, sizes);
  return module;
}

}  // namespace einforge::plan
