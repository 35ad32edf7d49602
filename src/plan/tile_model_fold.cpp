#include "plan/tile_model_fold.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/rewrite.h"
#include "support/integer.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using graph::StageKind;
using ir::Expr;
using ir::Op;

// A core that issues two vector operations and two loads a cycle.
constexpr double kPorts = 2;
constexpr double kL2CyclesPerVector = 2.2;
constexpr double kTileOverhead = 12;
constexpr double kShortChain = 12;
constexpr double kTransposeCycles = 6;
// Limits on code size, which is compile time.
constexpr double kMaxTileInstructions = 200;
constexpr int64_t kMaxUnrolledTaps = 32;
constexpr double kRowPanelReuse = 256;
constexpr int64_t kFarStride = 512;
constexpr double kTinyStage = 4096;
constexpr size_t kMaxCandidateAxes = 4;

constexpr int kNone = -1;

/// The axes that a register tile extends along: its lanes, and up to two kinds of rows.
struct Layout {
  std::array<int, 3> axes{kNone, kNone, kNone};
  bool packs_at_run_time = false;

  [[nodiscard]] int vector() const { return axes[0]; }
};

/// Instructions for one step of the inner loops, by the set of tile axes that each depends on.
using Counts = std::array<double, 8>;
/// Vectors, rows and second rows.
using Sizes = std::array<int64_t, 3>;

double total(const Counts& counts, const Sizes& sizes) {
  double sum = 0;
  for (size_t set = 0; set < counts.size(); ++set) {
    double copies = counts[set];
    for (size_t i = 0; i < sizes.size(); ++i)
      copies *= (set >> i & 1) != 0 ? static_cast<double>(sizes[i]) : 1;
    sum += copies;
  }
  return sum;
}

bool is_as_stored(const Expr& e) {
  const bool keeps_bits = e.op() == Op::Cast && e.type().is_integer() && e[0].type().is_integer() &&
                          e.type().bits == e[0].type().bits;
  return (keeps_bits ? e[0] : e).op() == Op::Load;
}

struct Work {
  Counts arithmetic{};
  Counts loads{};
  Counts guards{};          ///< They fold into constant masks when the taps are unrolled.
  double window_loads = 0;  ///< Of `loads`, those that neighbouring rows share when taps unroll.
  double streams = 0;       ///< Operands whose vectors come from L2 for each row of tiles.
  double own_streams = 0;   ///< Likewise, but for each row of a tile.
  double slowdown = 1;
  TileChoice choice;
};

class FoldModel {
 public:
  /// `alternatives`, if given, gets every tile that is considered.
  FoldModel(const Target& target, const Stage& stage, Premises premises = {},
            std::vector<Alternative>* alternatives = nullptr)
      : premises_(premises),
        alternatives_(alternatives),
        target_(target),
        graph_(target.graph),
        machine_(target.machine),
        prepared_(target.prepared),
        stage_(stage),
        axes_(stage.all_axes()),
        extents_(planning_extents(graph_, stage)),
        spatial_(static_cast<int>(stage.axes.size())),
        lanes_(natural_lanes(stage, machine_) / (premises.halves_lanes ? 2 : 1)),
        operands_(operands_of(stage)),
        combine_cost_(graph::cost_of(stage.reducer.combine) * (keeps_nan() ? 2 : 1)),
        results_cost_(graph::cost_of(stage.results)) {
    for (int i = 0; i < std::ssize(axes_); ++i) (i < spatial_ ? outputs_ : steps_) *= extent(i);
    const bool fixed_taps = std::ranges::all_of(stage.inner, [](const graph::Axis& axis) {
      return ir::as_int(axis.begin) && ir::as_int(axis.end);
    });
    has_few_taps_ = fixed_taps && steps_ <= kMaxUnrolledTaps;
    best_.cycles = std::numeric_limits<double>::infinity();
  }

  TileChoice choose() {
    std::vector<int> tileable;
    for (int i = 0; i < spatial_; ++i) {
      if (extents_[i] > 1 && can_tile_in_registers(stage_, axes_[i].var)) tileable.push_back(i);
    }
    // Later axes are closer together in memory, so they win ties and survive the cut.
    std::ranges::reverse(tileable);
    if (tileable.size() > kMaxCandidateAxes) tileable.resize(kMaxCandidateAxes);

    // Its terms are a tile's own small results. They are read as they lie, or the tile would have
    // to grow along whichever axis they were packed for.
    if (stage_.reducer.kind == graph::ReducerKind::OnlineSoftmax) {
      if (lanes_ > 1 && !tileable.empty()) consider({{tileable.front(), kNone, kNone}});
      consider({});
      return best_;
    }
    const auto given = std::ranges::find_if(tileable, [&](int axis) {
      return lanes_ > 1 && std::ranges::all_of(stage_.terms, [&](const Expr& term) {
               return is_in_panels(term, axis);
             });
    });
    if (given != tileable.end()) {
      // One panel at a time is one stream from memory.
      most_vectors_ = std::max<int64_t>(panel_width(stage_, var(*given)) / lanes_, 1);
      consider({{*given, kNone, kNone}});
      for (const int row : tileable) {
        if (row != *given) consider({{*given, row, kNone}});
      }
      return best_;
    }
    for (const int vector : lanes_ > 1 ? tileable : std::vector<int>{}) {
      for (const bool packs : {false, true}) {
        if (!packs) consider({{vector, kNone, kNone}});
        for (const int row : tileable) {
          if (row != vector) consider({{vector, row, kNone}, packs});
        }
      }
    }
    for (int vector = static_cast<int>(axes_.size()); vector-- > spatial_;)
      consider_inner(vector, tileable);
    consider({});
    if (!tileable.empty()) consider({{kNone, tileable.front(), kNone}});
    return best_;
  }

 private:
  [[nodiscard]] double extent(int axis) const {
    return axis == kNone ? 1 : static_cast<double>(extents_[axis]);
  }
  [[nodiscard]] Expr var(int axis) const { return axis == kNone ? Expr() : axes_[axis].var; }
  [[nodiscard]] bool uses(const Expr& e, int axis) const {
    return axis != kNone && ir::contains(e, axes_[axis].var);
  }

  /// Whether the program itself has laid out in whole vectors all that `e` loads along `axis`.
  [[nodiscard]] bool is_in_panels(const Expr& e, int axis) const {
    ir::Exprs loads = ir::collect({e}, Op::Load);
    std::erase_if(loads, [&](const Expr& load) { return !uses(load, axis); });
    return !loads.empty() && std::ranges::all_of(loads, [&](const Expr& load) {
      return reads_panels(load, var(axis)) && !target_.is_intermediate(load->buffer) &&
             load[0] == ir::binary(Op::FloorDiv, var(axis), load->args.back()[1]) &&
             ir::as_int(load->args.back()[1]).value_or(1) % lanes_ == 0;
    });
  }

  [[nodiscard]] bool keeps_nan() const {
    const graph::ReducerKind kind = stage_.reducer.kind;
    return (kind == graph::ReducerKind::Max || kind == graph::ReducerKind::Min) &&
           stage_.terms[0].type().is_float();
  }

  /// The product of the extents from `first` to `last` that `e` uses, or that it does not.
  [[nodiscard]] double volume(const Expr& e, int first, int last, bool used) const {
    double product = 1;
    for (int i = first; i < last; ++i) product *= uses(e, i) == used ? extent(i) : 1;
    return product;
  }

  void consider_inner(int vector, std::vector<int> rows) {
    if (lanes_ == 1 || !may_reorder_inner(stage_) || !can_vectorize_inner(stage_, axes_[vector])) {
      return;
    }
    std::erase_if(rows, [&](int row) {
      return uses(axes_[vector].begin, row) || uses(axes_[vector].end, row);
    });
    consider({{vector, kNone, kNone}});
    // Rows only pay where they share an operand.
    std::erase_if(rows, [&](int row) {
      return std::ranges::none_of(stage_.loads(), [&](const Expr& e) {
        return uses(e, vector) && !uses(e, row) && extent(row) > 1;
      });
    });
    for (size_t i = 0; i < rows.size(); ++i) {
      consider({{vector, rows[i], kNone}});
      for (size_t j = i + 1; j < rows.size(); ++j) consider({{vector, rows[i], rows[j]}});
    }
  }

  /// What it costs to compute `operand` into a buffer of its own.
  [[nodiscard]] double packing_cycles(const Expr& operand, int panel_axis) const {
    const Expr along = var(panel_axis);
    double elements = volume(operand, 0, static_cast<int>(axes_.size()), true);
    double per_vector = 2 + (graph::cost_of({operand}) / kPorts);
    if (!along) {
      double source = 0;
      for (const Expr& load : ir::collect({operand}, Op::Load))
        source += graph::sample_elements(graph_, load->buffer);
      elements = std::min(elements, 1.2 * source);
    } else if (widest_stride(graph_, {operand}, along) > Machine::kMaxShuffledStride) {
      const bool turns = std::ranges::any_of(stage_.inner, [&](const graph::Axis& axis) {
        return ir::contains(operand, axis.var) &&
               widest_stride(graph_, {operand}, axis.var) <= Machine::kMaxShuffledStride;
      });
      // Less than one vector is gathered.
      per_vector += turns && extent(panel_axis) >= lanes_ ? kTransposeCycles : 1.5 * lanes_;
    } else if (const int64_t stride = widest_stride(graph_, {operand}, along); stride > 1) {
      per_vector += static_cast<double>(stride);
    }
    if (along) elements *= std::max(lanes_ / extent(panel_axis), 1.0);
    return elements / lanes_ * per_vector;
  }

  /// A constant is packed once, unless that would repeat or widen what every call has to fetch.
  [[nodiscard]] bool is_worth_preparing(const Expr& operand, double reuse) const {
    if (!graph::needs_no_call(graph_, {operand}, prepared_)) return false;
    for (const graph::Axis& axis : axes_) {
      if (ir::contains(operand, axis.var) &&
          (!graph::is_rectangular(stage_, axis) ||
           !graph::needs_no_call(graph_, {axis.begin, axis.end}, prepared_))) {
        return false;
      }
    }
    double source = 0;
    for (const Expr& load : ir::collect({operand}, Op::Load))
      source += graph::sample_bytes(graph_, load->buffer);
    const double packed =
        volume(operand, 0, static_cast<int>(axes_.size()), true) * operand.type().bytes();
    return packed <= source * (reuse > 16 ? 8 : 1.1);
  }

  void choose_operands(const Layout& layout, Work& work) const {
    if (outputs_ * steps_ < kTinyStage) return;
    const int vector = layout.vector();
    const bool has_panels = vector != kNone && vector < spatial_;
    TileChoice& choice = work.choice;
    visit_unguarded_values(stage_.terms, [&](const Expr& e) {
      if (std::ranges::find(operands_, e) == operands_.end() ||
          volume(e, spatial_, static_cast<int>(axes_.size()), true) == 1) {
        return true;
      }
      const double reuse = volume(e, 0, spatial_, false);
      if (has_panels && uses(e, vector)) {
        if (is_in_panels(e, vector)) return true;
        const bool is_prepared = is_worth_preparing(e, reuse);
        if (!is_prepared && (!layout.packs_at_run_time || uses(e, layout.axes[1]))) return true;
        choice.panels.push_back(e);
        choice.pack_cycles += is_prepared ? 0 : packing_cycles(e, vector);
        return false;
      }
      // Rows that jump to a new cache line at each step would be fetched again for each panel.
      const auto jumps = [&] {
        return reuse >= kRowPanelReuse &&
               widest_stride(graph_, {e}, axes_.back().var) >= kFarStride / e.type().bytes() &&
               widest_stride(graph_, {e}, var(layout.axes[1])) == 1;
      };
      if (has_panels && uses(e, layout.axes[1]) && (premises_.always_packs_rows || jumps())) {
        choice.row_panels.push_back(e);
        choice.pack_cycles += is_worth_preparing(e, reuse) ? 0 : 3 * packing_cycles(e, kNone);
        return false;
      }
      if (!premises_.copies || is_as_stored(e) || reuse < 8 ||
          graph::needs_no_call(graph_, {e}, prepared_))
        return true;
      choice.copies.push_back(e);
      choice.pack_cycles += packing_cycles(e, kNone);
      return false;
    });
  }

  [[nodiscard]] Work count_work(const Layout& layout) const {
    Work work;
    choose_operands(layout, work);
    const auto set_of = [&](const Expr& e) {
      size_t set = 0;
      for (size_t i = 0; i < layout.axes.size(); ++i)
        set |= uses(e, layout.axes[i]) ? size_t{1} << i : 0;
      return set;
    };
    const int vector = layout.vector();
    ir::visit(stage_.terms, [&](const Expr& e) {
      if (e->args.empty() && !e->buffer) return false;
      // Such a subscript is worked out before the inner loops.
      if (e.type().is_index() && !e->has_load && !e->has_check &&
          !ir::contains_any(e, graph::vars_of(stage_.inner))) {
        return false;
      }
      const size_t set = set_of(e);
      const TileChoice& choice = work.choice;
      const bool is_packed = std::ranges::count(choice.panels, e) +
                                 std::ranges::count(choice.copies, e) +
                                 std::ranges::count(choice.row_panels, e) >
                             0;
      if (!is_packed && !e->buffer) {
        const bool is_fused = stage_.reducer.kind == graph::ReducerKind::Sum &&
                              e == stage_.terms[0] &&
                              (e.op() == Op::Dot || (e.op() == Op::Mul && e.type().is_float()));
        const bool is_guard = e.op() == Op::Guard || (e.type().is_bool() && !e->has_load);
        (is_guard ? work.guards : work.arithmetic)[set] += is_fused ? 0 : graph::node_cost(e);
        return true;
      }
      double cost = is_packed ? 1 : access_cost(graph_, e, var(vector), lanes_);
      // A copy keeps its source's layout, and may be as awkward to read.
      if (vector >= spatial_ && std::ranges::count(choice.copies, e) > 0 &&
          widest_stride(graph_, {e}, var(vector)) > Machine::kMaxShuffledStride) {
        cost = 2.0 * lanes_;
      }
      // The taps of a window are unaligned, and most cross a cache line.
      if (!is_packed && vector < spatial_ && is_window(e, vector)) cost *= 2;
      work.loads[set] += cost;
      if (is_window(e, layout.axes[1])) work.window_loads += set == 3 ? cost : 0;
      const double bytes = volume(e, 0, static_cast<int>(axes_.size()), true) * e.type().bytes();
      const bool is_own_stream = set == 3 && !is_packed && gains_nothing_by_rows(e, layout);
      if ((set == 1 || is_own_stream) && vector < spatial_ &&
          bytes > static_cast<double>(machine_.l1_bytes) / 2) {
        (is_own_stream ? work.own_streams : work.streams) += 1;
        // Rows that lie far apart miss the TLB and crowd into few cache sets.
        if (!is_packed && bytes > static_cast<double>(machine_.l1_bytes)) work.slowdown = 1.25;
      }
      // So does a value for each row that is in another cache line at each step.
      if (set == 2 && !is_packed && !stage_.inner.empty() && e.op() == Op::Load &&
          bytes > static_cast<double>(machine_.l2_bytes) / 2 &&
          widest_stride(graph_, {e}, axes_.back().var) >= kFarStride / e.type().bytes() &&
          stride_of(graph_, e, var(layout.axes[1])) == 1) {
        work.slowdown = 1.25;
      }
      return !is_packed;
    });
    work.arithmetic[7] += combine_cost_;
    if (stage_.kind != StageKind::Reduce) work.loads[7] += 2 * store_cost(vector);
    return work;
  }

  /// Whether a load's rows are gathered, or are long and read once. A tile of several such rows
  /// only takes a shorter piece of each.
  [[nodiscard]] bool gains_nothing_by_rows(const Expr& load, const Layout& layout) const {
    return load->has_check ||
           (extent(layout.vector()) >= 64 * lanes_ && volume(load, 0, spatial_, false) == 1 &&
            !is_window(load, layout.axes[1]) && !is_window(load, layout.vector()));
  }

  [[nodiscard]] bool is_window(const Expr& load, int row) const {
    return row != kNone && load->buffer &&
           std::ranges::any_of(load->args, [&](const Expr& subscript) {
             return arith::stride_along(subscript, var(row)) == 1 &&
                    ir::contains_any(subscript, graph::vars_of(stage_.inner));
           });
  }

  [[nodiscard]] double store_cost(int vector) const {
    return vector == kNone || vector >= spatial_
               ? 1
               : plan::store_cost(target_, stage_, var(vector), lanes_);
  }

  /// Cycles to finish one accumulator, and whether a separate map should do it.
  [[nodiscard]] std::pair<double, bool> finishing(int vector, double accumulators) const {
    if (stage_.kind != StageKind::Reduce) return {0, false};
    if (vector >= spatial_)
      return {((std::log2(lanes_) * (1 + combine_cost_)) + results_cost_) / kPorts + 1, false};
    double direct = store_cost(vector) + (results_cost_ / kPorts);
    for (const Expr& load : ir::collect(stage_.results, Op::Load)) {
      direct += access_cost(graph_, load, var(vector), lanes_) / kPorts;
    }
    const double detached =
        3 + (results_cost_ / kPorts) + (store_cost(vector) > 1 ? kTransposeCycles : 0);
    const bool detach = vector != kNone && (detached < direct || results_cost_ * accumulators >
                                                                     2 * kMaxTileInstructions);
    return {detach ? detached : direct, detach};
  }

  [[nodiscard]] double loads_in_step(const Work& work, const Sizes& sizes, bool unrolled) const {
    // Each row after the first finds most of its window loaded already, if the taps are unrolled.
    const double shared =
        unrolled
            ? 1 - std::pow(steps_,
                           -1.0 / static_cast<double>(std::max<size_t>(stage_.inner.size(), 1)))
            : 0;
    return total(work.loads, sizes) -
           (work.window_loads * shared * static_cast<double>(sizes[0] * (sizes[1] - 1)));
  }

  [[nodiscard]] double step_cycles(const Work& work, const Sizes& sizes, bool unrolled,
                                   bool overlaps) const {
    const double loads = loads_in_step(work, sizes, unrolled);
    const double latency = overlaps || stage_.kind == StageKind::Update ? 0 : 3 + combine_cost_;
    const double streams = work.streams + (work.own_streams * static_cast<double>(sizes[1]));
    const double bound = std::max({total(work.arithmetic, sizes) / kPorts, loads / kPorts, latency,
                                   streams * kL2CyclesPerVector * static_cast<double>(sizes[0])});
    const double looping = unrolled ? 0 : 0.3 + (0.25 * total(work.guards, sizes));
    return (bound + (0.08 * loads) + looping) * work.slowdown;
  }

  /// Adds up the full tiles and the tails along each tile axis.
  [[nodiscard]] double stage_cycles(const Layout& layout, const Work& work, const Sizes& sizes,
                                    bool unrolled, double finish) const {
    const bool is_inner = layout.vector() >= spatial_;
    std::array<int64_t, 3> units{};
    for (size_t i = 0; i < units.size(); ++i)
      units[i] = static_cast<int64_t>(extent(layout.axes[i]));
    units[0] = ceil_div(units[0], layout.vector() == kNone ? 1 : lanes_);
    const double steps = is_inner ? steps_ / extent(layout.vector()) : steps_;
    const double others = outputs_ / (is_inner ? 1 : extent(layout.vector())) /
                          extent(layout.axes[1]) / extent(layout.axes[2]);
    // The core runs the next tile beside a short one, which hides its latency and its set-up.
    const bool overlaps =
        unrolled || (is_inner && steps * static_cast<double>(units[0]) <= kShortChain);
    const double overhead = overlaps ? kTileOverhead / 6 : kTileOverhead;
    double cycles = 0;
    for (size_t tails = 0; tails < 8; ++tails) {
      Sizes piece = sizes;
      std::array<double, 3> counts{};
      for (size_t i = 0; i < piece.size(); ++i) {
        const bool is_tail = (tails >> i & 1) != 0;
        if (is_tail) piece[i] = units[i] % sizes[i];
        counts[i] =
            static_cast<double>(is_tail ? std::min<int64_t>(piece[i], 1) : units[i] / sizes[i]);
      }
      const double row_tiles = counts[1] * counts[2];
      if (row_tiles == 0) continue;
      const auto rows = static_cast<double>(piece[1] * piece[2]);
      cycles += counts[0] * row_tiles * steps * step_cycles(work, piece, unrolled, overlaps);
      if (!is_inner) {
        cycles +=
            counts[0] * row_tiles * (overhead + (finish * rows * static_cast<double>(piece[0])));
      } else if (tails % 2 == 0) {
        cycles +=
            row_tiles * (overhead + (rows * (finish + (static_cast<double>(sizes[0]) / kPorts))));
      }
    }
    return cycles * others;
  }

  void consider(const Layout& layout) {
    const Work work = count_work(layout);
    consider_sizes(layout, work, false);
    if (has_few_taps_ && layout.vector() < spatial_) consider_sizes(layout, work, true);
  }

  void consider_sizes(const Layout& layout, const Work& work, bool unrolled) {
    const int vector = layout.vector();
    const auto most = [&](size_t i, int64_t limit, int64_t unit) {
      return layout.axes[i] == kNone ? 1
                                     : std::min(limit, ceil_div(extents_[layout.axes[i]], unit));
    };
    const int64_t room = outputs_ * steps_ < kTinyStage ? 4 : machine_.vector_registers;
    const std::array finishes{finishing(vector, 1), finishing(vector, static_cast<double>(room))};
    for (int64_t v = 1; v <= most(0, most_vectors_, lanes_); ++v) {
      for (int64_t r = layout.axes[1] == kNone ? 1 : 2; r <= most(1, 16, 1); ++r) {
        for (int64_t r2 = layout.axes[2] == kNone ? 1 : 2; r2 <= most(2, 8, 1); ++r2) {
          const Sizes sizes{v, r, r2};
          if (v * r * r2 > 1 && !fits(work, sizes, unrolled, room)) break;
          const auto [finish, detach] = finishes.at(v * r * r2 > room / 4 ? 1 : 0);
          const double cycles = stage_cycles(layout, work, sizes, unrolled, finish) *
                                awkwardness(layout, work, sizes);
          const bool is_best = cycles + work.choice.pack_cycles < best_.total();
          if (!is_best && alternatives_ == nullptr) continue;
          TileChoice choice = work.choice;
          choice.cycles = cycles;
          choice.detach_results = detach;
          choice.registers = registers_of(layout, sizes, unrolled);
          if (is_best) best_ = choice;
          if (alternatives_ == nullptr) continue;
          alternatives_->push_back({{vector, layout.axes[1], layout.axes[2],
                                     choice.panels.empty() || !layout.packs_at_run_time ? 0 : 1,
                                     unrolled ? 1 : 0, v, r, r2},
                                    std::move(choice)});
        }
      }
    }
  }

  [[nodiscard]] RegisterTile registers_of(const Layout& layout, const Sizes& sizes,
                                          bool unrolled) const {
    RegisterTile tile{layout.vector(), layout.vector() == kNone ? 1 : lanes_,
                      static_cast<int>(sizes[0])};
    for (size_t i = 1; i < sizes.size(); ++i) {
      if (sizes[i] > 1) tile.rows.push_back({layout.axes[i], sizes[i]});
    }
    if (unrolled) tile.unrolled_inner = static_cast<int>(stage_.inner.size());
    return tile;
  }

  /// Breaks near ties against what the counts miss.
  [[nodiscard]] double awkwardness(const Layout& layout, const Work& work,
                                   const Sizes& sizes) const {
    double factor = 1;
    // A tail is more code, and its tiles cannot be shared out evenly.
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t step = sizes[i] * (i == 0 ? lanes_ : 1);
      if (sizes[i] > 1 && extents_[layout.axes[i]] % step != 0) factor *= i == 0 ? 1.03 : 1.005;
    }
    // Whatever its sample, a named size may leave most lanes idle.
    if (layout.vector() != kNone && layout.vector() < spatial_ &&
        !ir::as_int(axes_[layout.vector()].end))
      factor *= 1.15;
    // Rows along an outer axis lie far apart, and force large tiles on the whole group.
    if (layout.axes[1] != kNone) factor *= 1 + (0.007 * (spatial_ - layout.axes[1]));
    // Each row that loads vectors of its own is a stream, and many evict each other.
    const double streams =
        (work.loads[3] + work.loads[5] + work.loads[7]) > 0 ? static_cast<double>(sizes[1]) : 1;
    const bool shares = work.loads[1] > 0;
    return factor *
           (1 + (0.05 * std::max(streams - (work.window_loads > 0 ? 16 : (shares ? 6 : 1)), 0.0)));
  }

  [[nodiscard]] bool fits(const Work& work, const Sizes& sizes, bool unrolled, int64_t room) const {
    const int64_t accumulators = sizes[0] * sizes[1] * sizes[2];
    // The operands that all rows share stay in registers, beside a broadcast and any temporary.
    const int64_t held = (sizes[1] > 1 ? sizes[0] * sizes[2] : 0) +
                         (work.arithmetic[7] + work.arithmetic[3] > 1 ? 3 : 1);
    const double instructions =
        total(work.arithmetic, sizes) +
        (loads_in_step(work, sizes, unrolled) / (work.window_loads > 0 ? 2 : 1));
    // Each row of an unrolled window keeps a loaded vector for the next tap.
    const int64_t waiting = unrolled && work.window_loads > 0 ? accumulators : 0;
    return (accumulators * std::ssize(stage_.reducer.state)) + waiting + held <= room &&
           instructions * (unrolled ? steps_ / 1.5 : 1) <= kMaxTileInstructions;
  }

  Premises premises_;
  std::vector<Alternative>* alternatives_;
  const Target& target_;
  const graph::Graph& graph_;
  const Machine& machine_;
  const graph::BufferSet& prepared_;
  const Stage& stage_;
  std::vector<graph::Axis> axes_;
  std::vector<int64_t> extents_;
  int spatial_;
  int lanes_;
  ir::Exprs operands_;
  double combine_cost_;
  double results_cost_;
  double outputs_ = 1;
  double steps_ = 1;
  bool has_few_taps_ = false;
  int64_t most_vectors_ = 8;
  TileChoice best_;
};

}  // namespace

TileChoice estimate_fold_tile(const Target& target, const Stage& stage) {
  return FoldModel(target, stage).choose();
}

std::vector<Alternative> fold_tiles(const Target& target, const Stage& stage, Premises premises) {
  std::vector<Alternative> all;
  FoldModel(target, stage, premises, &all).choose();
  std::ranges::stable_sort(all, {}, [](const Alternative& each) { return each.choice.total(); });
  return all;
}

}  // namespace einforge::plan
