// A sum over sliding windows becomes these stages, whose vectors all run along channels or filters:
//
//   taps[channel, point, filter]  the filters' transform
//   padded[position, channel]     the data, with zeros up to a whole number of tiles
//   inputs[tile, point, channel]  its transform
//   products[tile, point, filter] a matrix product for each point
//   tiles[tile, output, filter]   their transform back
//
// and the stage itself becomes a map of its results.

#include <algorithm>

#include "graph/analysis.h"
#include "graph/optimize.h"
#include "ir/traverse.h"
#include "plan/cases.h"
#include "plan/rewrite.h"
#include "plan/windows.h"
#include "plan/winograd_transforms.h"

namespace einforge::plan {
namespace {

using graph::Axis;
using graph::Stage;
using ir::Expr;
using ir::Exprs;
using Axes = std::vector<Axis>;
using Window = WindowedSum::Window;

template <class Item>
std::vector<Item> joined(std::initializer_list<std::vector<Item>> lists) {
  std::vector<Item> all;
  for (const std::vector<Item>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Axis make_axis(std::string name, Expr end) {
  return {ir::var(std::move(name)), ir::index(0), std::move(end)};
}

Axes used_by(const Expr& value, Axes axes) {
  std::erase_if(axes, [&](const Axis& axis) { return !ir::contains(value, axis.var); });
  return axes;
}

class WinogradWriter {
 public:
  WinogradWriter(graph::Graph& graph, Stage stage, WindowedSum sum, int outputs)
      : graph_(graph),
        stage_(std::move(stage)),
        sum_(std::move(sum)),
        outputs_(outputs),
        side_(outputs + kWinogradTaps - 1),
        dimensions_(sum_.windows.size()),
        point_(make_axis("point", ir::index(volume(side_)))) {
    for (const Window& window : sum_.windows) {
      tiles_.push_back(make_axis(window.position.var->name + ".tile",
                                 arith::simplify(ir::ceil_div(window.position.end, outputs_))));
    }
  }

  std::string write() {
    const Expr taps = add_taps();
    padded_ = add_padded();
    const Expr products = add_products(add_inputs(), taps);
    const Expr tiles = add_tiles(products);

    ir::ExprMap place;
    Expr output = ir::index(0);
    for (size_t d = 0; d < dimensions_; ++d) {
      const Expr& position = sum_.windows[d].position.var;
      place[tiles_[d].var] = ir::floor_div(position, outputs_);
      output = output * outputs_ + ir::floor_mod(position, outputs_);
    }
    place[tiles[sum_.batches.size() + dimensions_]] = output;
    const Expr total = ir::substitute(tiles, std::move(place));
    Stage& stage = stage_named(graph_, stage_.name());
    stage = {.outputs = stage_.outputs,
             .axes = stage_.axes,
             .results = ir::substitute(stage_.results, {{stage_.reducer.state[0], total}})};
    graph::simplify_stage(graph_, stage);
    return products->buffer->name;
  }

 private:
  [[nodiscard]] int64_t volume(int side) const {
    int64_t points = 1;
    for (size_t d = 0; d < dimensions_; ++d) points *= side;
    return points;
  }

  /// Along dimension `d`, of point number `point` in a cube.
  [[nodiscard]] Expr coordinate(Expr point, int side, size_t d) const {
    for (size_t later = d + 1; later < dimensions_; ++later) point = ir::floor_div(point, side);
    return d == 0 ? point : ir::floor_mod(point, side);
  }

  /// Each stage is returned as its load at the axes that it was written with.
  Expr add(Stage stage, const Axes& axes) {
    Expr load = ir::load(stage.outputs[0], graph::vars_of(axes));
    insert_before(graph_, stage_.name(), std::move(stage));
    return load;
  }

  Expr add_map(const char* suffix, const Axes& axes, const Expr& value) {
    return add(graph::make_map(graph_.fresh_name(stage_.name() + suffix), axes, value), axes);
  }

  Expr add_padded() {
    Axes positions;
    Expr is_needed = ir::boolean(true);
    for (size_t d = 0; d < dimensions_; ++d) {
      const Window& window = sum_.windows[d];
      positions.push_back(
          {window.sum, ir::index(0), tiles_[d].end * outputs_ + (side_ - outputs_)});
      is_needed =
          ir::logical_and(is_needed, ir::lt(window.sum, window.position.end + (side_ - outputs_)));
    }
    const Expr data = may_be_empty() ? within_bounds(sum_.data) : sum_.data;
    return add_map(".padded", joined({sum_.batches, positions, used_by(data, sum_.channels)}),
                   ir::guard(is_needed, data, ir::constant(data.type(), 0)));
  }

  [[nodiscard]] bool may_be_empty() const {
    arith::Simplifier facts = graph_.simplifier({});
    return std::ranges::any_of(stage_.all_axes(), [&](const Axis& axis) {
      return !facts.proves(ir::lt(axis.begin, axis.end));
    });
  }

  Expr add_inputs() {
    Exprs inputs;
    for (int64_t i = 0; i < volume(side_); ++i) {
      ir::ExprMap place;
      for (size_t d = 0; d < dimensions_; ++d)
        place[sum_.windows[d].sum] = tiles_[d].var * outputs_ + coordinate(ir::index(i), side_, d);
      inputs.push_back(ir::substitute(padded_, std::move(place)));
    }
    return add_map(".inputs",
                   joined({sum_.batches, tiles_, {point_}, used_by(padded_, sum_.channels)}),
                   by_cases(point_.var, transform_inputs(inputs, outputs_, dimensions_)));
  }

  Expr add_taps() {
    const ir::Type type = sum_.filter.type();
    const Expr filter = within_bounds(sum_.filter);
    // What is computed only once can afford to be rounded only once.
    const bool is_constant =
        graph::needs_no_call(graph_, {filter}, graph::prepared_buffers(graph_));
    Exprs taps;
    for (int64_t i = 0; i < volume(kWinogradTaps); ++i) {
      ir::ExprMap place;
      for (size_t d = 0; d < dimensions_; ++d) {
        const Window& window = sum_.windows[d];
        // The map from a tap to its offset is its own inverse.
        place[window.tap.var] = ir::substitute(
            window.offset, {{window.tap.var, coordinate(ir::index(i), kWinogradTaps, d)}});
      }
      taps.push_back(
          ir::cast(is_constant ? ir::kFloat64 : type, ir::substitute(filter, std::move(place))));
    }
    taps = transform_taps(taps, outputs_, dimensions_);
    for (Expr& tap : taps) tap = ir::cast(type, tap);
    return add_map(".taps",
                   joined({used_by(filter, joined({sum_.batches, sum_.channels})),
                           {point_},
                           used_by(filter, sum_.filters)}),
                   by_cases(point_.var, taps));
  }

  /// Short rows of tiles are laid end to end, so that they fill the rows of a register tile.
  Expr add_products(const Expr& inputs, const Expr& taps) {
    constexpr int64_t kLongRow = 24;
    Axes tiles = tiles_;
    ir::ExprMap apart;
    ir::ExprMap together;
    const int64_t row = ir::as_int(tiles.back().end).value_or(0);
    if (dimensions_ > 1 && row > 0 && row < kLongRow) {
      const Axis& rows = tiles_[dimensions_ - 2];
      tiles.pop_back();
      tiles.back() = make_axis("tile", rows.end * row);
      apart = {{rows.var, ir::floor_div(tiles.back().var, row)},
               {tiles_.back().var, ir::floor_mod(tiles.back().var, row)}};
      together = {{tiles.back().var, rows.var * row + tiles_.back().var}};
    }
    const Axes axes = joined({sum_.batches, tiles, {point_}, sum_.filters});
    const Expr products =
        add(graph::make_reduce(graph_.fresh_name(stage_.name() + ".products"), axes, sum_.channels,
                               stage_.reducer, ir::substitute(inputs, std::move(apart)) * taps),
            axes);
    return ir::substitute(products, std::move(together));
  }

  /// An infinity or a NaN would spoil its whole tile, and a transform may overflow. So an output
  /// that does not come out finite is summed as it was written.
  Expr add_tiles(const Expr& products) {
    Exprs points;
    for (int64_t i = 0; i < volume(side_); ++i)
      points.push_back(ir::substitute(products, {{point_.var, ir::index(i)}}));
    const Axis output = make_axis("output", ir::index(volume(outputs_)));
    const Expr shortcut = by_cases(output.var, transform_products(points, outputs_, dimensions_));

    ir::ExprMap sums;
    ir::ExprMap positions;
    for (size_t d = 0; d < dimensions_; ++d) {
      const Window& window = sum_.windows[d];
      const Expr position = tiles_[d].var * outputs_ + coordinate(output.var, outputs_, d);
      positions[window.position.var] = position;
      sums[window.sum] = position + window.offset;
    }
    Expr term = ir::substitute(padded_, std::move(sums)) * within_bounds(sum_.filter);
    // Padding around the whole product also hides an infinite filter.
    const Expr& written = stage_.terms[0];
    if (written.op() != ir::Op::Mul)
      term = ir::select(ir::substitute(within_bounds(written[0]), positions), term, written[2]);

    const Axes axes = joined({sum_.batches, tiles_, {output}, sum_.filters});
    Stage tiles{.kind = graph::StageKind::Reduce,
                .outputs = {ir::make_buffer(graph_.fresh_name(stage_.name() + ".tiles"),
                                            term.type(), graph::ends_of(axes))},
                .axes = axes,
                .inner = stage_.inner,
                .terms = {term},
                .reducer = stage_.reducer,
                .results = {unless_finite(shortcut, stage_.reducer.state[0])}};
    return add(std::move(tiles), axes);
  }

  graph::Graph& graph_;
  Stage stage_;  ///< As it was.
  WindowedSum sum_;
  int outputs_;
  int side_;
  size_t dimensions_;
  Axis point_;
  Axes tiles_;
  Expr padded_;
};

/// Whether the rounding error stays several times below what the language allows.
bool is_accurate(const graph::Graph& graph, const WindowedSum& sum, int outputs) {
  // Over this many channels F(4 x 4, 3 x 3) loses 3e-6 of the result's norm in float32.
  constexpr double kMaxChannels = 1024;
  if (outputs == 2 || sum.windows.size() == 1) return true;
  arith::Simplifier facts = graph.simplifier({});
  double channels = 1;
  for (const Axis& axis : sum.channels) channels *= static_cast<double>(facts.bounds(axis.end).hi);
  return sum.windows.size() == 2 && channels <= kMaxChannels;
}

}  // namespace

bool can_use_winograd(const graph::Graph& graph, const Stage& stage, int outputs) {
  constexpr size_t kMaxWindows = 3;
  if ((outputs != 2 && outputs != 4) || shortcut_of(stage)) return false;
  const auto sum = find_windows(graph, stage, kWinogradTaps);
  return sum && !sum->channels.empty() && sum->windows.size() <= kMaxWindows &&
         is_accurate(graph, *sum, outputs);
}

std::string apply(graph::Graph& graph, const Winograd& winograd) {
  const Stage& stage = stage_named(graph, winograd.stage);
  require(can_use_winograd(graph, stage, winograd.outputs),
          "'{}' cannot use Winograd's method with tiles of {}", winograd.stage, winograd.outputs);
  return WinogradWriter(graph, stage, *find_windows(graph, stage, kWinogradTaps), winograd.outputs)
      .write();
}

}  // namespace einforge::plan
