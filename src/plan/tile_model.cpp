#include "plan/tile_model.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/cases.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using ir::Expr;

constexpr int kMaxTransposedLanes = 16;
// Limits on code size, which is compile time.
constexpr int kHeaviestToUnroll = 120;
constexpr double kWorthUnrolling = 1 << 13;

/// Cycles for one vector of `values`, leaving out `skipped`.
double vector_cycles(const graph::Graph& graph, const ir::Exprs& values, const Expr& var, int lanes,
                     const ir::Exprs& skipped = {}) {
  double work = 0;
  ir::visit(values, [&](const Expr& e) {
    if (std::ranges::find(skipped, e) != skipped.end()) return false;
    if (e->buffer) {
      work += access_cost(graph, e, var, lanes);
    } else if (var && ir::contains(e, var)) {
      work += graph::node_cost(e) * (e.op() == ir::Op::Call ? lanes / 8.0 : 1);
    } else {
      work += graph::node_cost(e) * (var ? 0.1 : 1);
    }
    return true;
  });
  return work / 2;
}

/// Whether the next row along `var` loads some of the same elements, as in a stencil.
bool rows_share_loads(const Stage& stage, const Expr& var) {
  const ir::Exprs loads = stage.loads();
  arith::Simplifier facts;
  return std::ranges::any_of(loads, [&](const Expr& load) {
    if (!ir::contains(load, var)) return false;
    return std::ranges::find(loads, facts(ir::substitute(load, {{var, var + 1}}))) != loads.end();
  });
}

Option option_of(const RegisterTile& tile) {
  const Tile row = tile.rows.empty() ? Tile{-1, 1} : tile.rows[0];
  return {tile.vector_axis, tile.lanes, tile.vectors, row.axis, row.size};
}

/// Offers other sizes of `best`, and of the `layouts` that the model finds nearly as good.
void decide_map_tile(const Target& target, const Stage& stage, std::vector<TileChoice> layouts,
                     TileChoice& best) {
  const std::vector<int64_t> extents = planning_extents(target.graph, stage);
  std::erase_if(layouts, [&](const TileChoice& other) { return other.cycles > 2 * best.cycles; });
  std::ranges::stable_sort(layouts, {}, &TileChoice::cycles);
  layouts.insert(layouts.begin(), best);
  std::vector<Option> options;
  for (const TileChoice& layout : layouts) {
    const RegisterTile& tile = layout.registers;
    if (tile.vector_axis < 0) continue;
    const Option plain = option_of(tile);
    const int64_t height = plain[4];
    for (const int64_t rows : {height, 2 * height, height / 2}) {
      if (rows != height && (tile.rows.empty() || rows < 2 || rows > extents[plain[3]])) continue;
      for (const int64_t vectors : {2, 1, 4, 8}) {
        if (vectors > ceil_div(extents[tile.vector_axis], tile.lanes) || vectors * rows > 32)
          continue;
        options.push_back({plain[0], plain[1], vectors, plain[3], rows});
      }
    }
  }
  const Option taken = target.decisions.pick_option(stage.name(), "map", option_of(best.registers),
                                                    std::move(options));
  best.registers = {static_cast<int>(taken[0]), static_cast<int>(taken[1]),
                    static_cast<int>(taken[2])};
  if (taken[3] >= 0) best.registers.rows = {{static_cast<int>(taken[3]), taken[4]}};
}

/// One vector for each of the cases along `row`, which are computed together.
TileChoice choose_case_tile(const Target& target, const Stage& stage, int row) {
  const std::vector<int64_t> extents = planning_extents(target.graph, stage);
  const auto cases = static_cast<double>(extents[row]);
  const double tiles =
      std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies{}) / cases;
  TileChoice best{{.rows = {{row, extents[row]}}},
                  tiles * (vector_cycles(target.graph, stage.results, {}, 1) + cases)};
  const int lanes = natural_lanes(stage, target.machine);
  for (int axis = static_cast<int>(stage.axes.size()); lanes > 1 && axis-- > 0;) {
    if (axis == row) continue;
    const Expr& var = stage.axes[axis].var;
    const double vectors = tiles / static_cast<double>(extents[axis]) *
                           static_cast<double>(ceil_div(extents[axis], lanes));
    const double cycles = vectors * (vector_cycles(target.graph, stage.results, var, lanes) +
                                     (cases * store_cost(target, stage, var, lanes)));
    if (cycles < best.cycles) best = {{axis, lanes, 1, best.registers.rows}, cycles};
  }
  return best;
}

}  // namespace

int64_t planning_extent(const graph::Graph& graph, const Expr& extent) {
  constexpr int64_t kLeastNamedSize = 16;
  ir::ExprMap sizes;
  for (const graph::Size& size : graph.sizes)
    sizes[size.var] = ir::index(std::max(size.sample, kLeastNamedSize));
  return std::max<int64_t>(graph.sample(ir::substitute(extent, std::move(sizes))), 1);
}

std::vector<int64_t> planning_extents(const graph::Graph& graph, const Stage& stage) {
  std::vector<int64_t> extents = graph::sample_extents(graph, stage);
  const std::vector<graph::Axis> axes = stage.all_axes();
  for (size_t i = 0; i < axes.size(); ++i) {
    const graph::Axis& axis = axes[i];
    extents[i] = graph::is_rectangular(stage, axis) ? planning_extent(graph, axis.end - axis.begin)
                                                    : std::max<int64_t>(extents[i], 1);
  }
  return extents;
}

int natural_lanes(const Stage& stage, const Machine& machine) {
  if (has_opaque_values(stage)) return 1;
  int widest = 1;
  ir::visit(stage.exprs(), [&](const Expr& e) {
    const ir::Type type = e.type();
    // 16-bit floats are computed in float32.
    if (!type.is_index() && !type.is_bool())
      widest = std::max(widest, type.is_half() ? 4 : type.bytes());
    if (e.op() == ir::Op::Check) widest = std::max(widest, 4);
    return !type.is_index();
  });
  return machine.vector_bytes / widest;
}

double access_cost(const graph::Graph& graph, const Expr& load, const Expr& var, int lanes) {
  if (!var) return 1;
  const auto stride = stride_of(graph, load, var);
  if (!stride || std::abs(*stride) > Machine::kMaxShuffledStride) return 2.0 * lanes;
  return *stride == 0 || *stride == 1 ? 1 : 2.0 * static_cast<double>(std::abs(*stride));
}

double store_cost(const Target& target, const Stage& stage, const Expr& var, int lanes) {
  const Expr written = ir::load(stage.outputs[0], stage.written_indices());
  const int64_t stride = stride_of(target.graph, written, var).value_or(0);
  const auto axis = std::ranges::find(stage.axes, var, &graph::Axis::var);
  if (lanes >= 4 && is_interleaved(stage, static_cast<int>(axis - stage.axes.begin())))
    return static_cast<double>(stride);
  if (stride < 1 || stride > target.machine.max_store_stride()) return 2.5 * lanes;
  return stride == 1 ? 1 : 1.5 * static_cast<double>(stride);
}

TileChoice choose_map_tile(const Target& target, const Stage& stage) {
  if (const auto row = case_axis(stage))
    return choose_case_tile(target, shortcut_of(stage) ? usual_work(stage) : stage, *row);
  const graph::Graph& graph = target.graph;
  const std::vector<int64_t> extents = planning_extents(graph, stage);
  double points = 1;
  for (const int64_t extent : extents) points *= static_cast<double>(extent);
  const auto vectors_along = [&](size_t axis, int lanes) {
    return points / static_cast<double>(extents[axis]) *
           static_cast<double>(ceil_div(extents[axis], lanes));
  };

  TileChoice best{.cycles = points * (vector_cycles(graph, stage.results, {}, 1) + 1)};
  const int lanes = natural_lanes(stage, target.machine);
  const int weight = graph::cost_of(stage.results);
  std::vector<TileChoice> layouts;
  for (int axis = static_cast<int>(stage.axes.size()); lanes > 1 && axis-- > 0;) {
    const Expr& var = stage.axes[axis].var;
    // A short row gets a short vector, which needs less masking.
    const int fitted = static_cast<int>(
        std::min<uint64_t>(lanes, std::bit_ceil<uint64_t>(std::max<int64_t>(extents[axis], 2))));
    const auto store = [&](int count) { return store_cost(target, stage, var, count); };
    const double plain = vectors_along(axis, fitted) *
                         (vector_cycles(graph, stage.results, var, fitted) + store(fitted));
    layouts.push_back({{axis, fitted}, plain});
    if (plain < best.cycles) {
      int64_t wanted = weight <= 8 ? 4 : (weight <= 30 ? 2 : 1);
      // A short row, such as a panel's, is done at once.
      if (extents[axis] <= 2 * wanted * fitted) wanted *= 2;
      // A long chain of operations leaves the core idle, unless others run beside it.
      if (weight <= kHeaviestToUnroll && points >= kWorthUnrolling)
        wanted = std::max<int64_t>(wanted, 4);
      best = {{axis, fitted, static_cast<int>(std::min(wanted, ceil_div(extents[axis], fitted)))},
              plain};
    }
    const int side = std::min(lanes, kMaxTransposedLanes);
    for (int row = 0; row < std::ssize(stage.axes); ++row) {
      if (row == axis) continue;
      const Expr& row_var = stage.axes[row].var;
      const ir::Exprs parts = transposed_parts(graph, stage.results, var, row_var);
      if (parts.empty() || extents[row] < 2) continue;
      const double waste =
          static_cast<double>(round_up(extents[row], side)) / static_cast<double>(extents[row]);
      const double turning =
          vector_cycles(graph, parts, row_var, side) + (3.0 * static_cast<double>(parts.size()));
      const double turned =
          vectors_along(axis, side) *
          ((turning * waste) + vector_cycles(graph, stage.results, var, side, parts) + store(side));
      layouts.push_back({{axis, side, 1, {{row, side}}}, turned});
      if (turned < best.cycles) best = layouts.back();
    }
  }

  RegisterTile& tile = best.registers;
  // Lanes that skip over a short last axis take all of it along, and so fill whole cache lines.
  const int last = static_cast<int>(stage.axes.size()) - 1;
  if (tile.rows.empty() && tile.vector_axis >= 0 && tile.vector_axis != last &&
      extents[last] <= Machine::kMaxShuffledStride) {
    tile.rows = {{last, extents[last]}};
    tile.vectors = 1;
  }
  // So do lanes whose loads skip over one, or each of its points would fetch the source again.
  for (int row = 0; tile.rows.empty() && tile.vector_axis >= 0 && row <= last; ++row) {
    const auto stride = [&](int axis) {
      return widest_stride(graph, stage.results, stage.axes[axis].var);
    };
    if (row == tile.vector_axis || extents[row] < 2 || extents[row] > Machine::kMaxShuffledStride ||
        stride(row) != 1 || stride(tile.vector_axis) != extents[row]) {
      continue;
    }
    tile.rows = {{row, extents[row]}};
    tile.vectors = 2 * extents[row] <= Machine::kMaxShuffledStride ? std::min(tile.vectors, 2) : 1;
  }
  for (int row = static_cast<int>(stage.axes.size());
       tile.rows.empty() && weight <= 40 && row-- > 0;) {
    if (row == tile.vector_axis || !rows_share_loads(stage, stage.axes[row].var)) continue;
    tile.rows = {{row, 4}};
    tile.vectors = 1;
  }
  if (target.decisions.is_open()) decide_map_tile(target, stage, std::move(layouts), best);
  return best;
}

}  // namespace einforge::plan
