#include "plan/group_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/cases.h"
#include "plan/rewrite.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using ir::Expr;
using ir::Op;
using Subscript = GroupModel::Subscript;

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
      // A cast is of data: a load, or a reduction's state.
      subscript.is_irregular |= atom->has_load || atom->has_check || atom.op() == Op::Cast ||
                                ir::contains_any(atom, vars);
    }
  }
  return subscript;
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
  if (case_axis(stage)) return {-1};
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

std::vector<int> ragged_axes(const Target& target, const Stage& stage) {
  ir::Exprs ends;
  for (const graph::Axis& axis : stage.inner) {
    const ir::Exprs loaded = ir::collect({axis.begin, axis.end}, Op::Load);
    const auto is_cut_short = [&](const Expr& load) {
      return target.is_intermediate(load->buffer) && !load->has_check &&
             ir::contains(load, axis.var);
    };
    if (!loaded.empty() && std::ranges::any_of(ir::collect(stage.terms, Op::Load), is_cut_short))
      ends.insert(ends.end(), loaded.begin(), loaded.end());
  }
  std::vector<int> axes;
  for (int i = 0; i < std::ssize(stage.axes); ++i) {
    const auto uses = [&](const Expr& end) { return ir::contains(end, stage.axes[i].var); };
    if (std::ranges::any_of(ends, uses)) axes.push_back(i);
  }
  return axes;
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

double GroupModel::Subscript::span(const std::vector<double>& sizes, double whole) const {
  if (is_irregular) return whole;
  double count = 1 + high - low;
  for (const auto& [axis, scale] : scales) count += scale * (sizes[axis] - 1);
  return std::min(std::floor(count), whole);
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
  for (const graph::Axis& axis : stage.axes)
    member.samples.push_back(std::max<int64_t>(target_->graph.sample(axis.end), 1));
  member.ragged = ragged_axes(*target_, stage);
  const RegisterTile& tile = tiled.choice.registers;
  if (tile.vector_axis >= 0) member.steps[tile.vector_axis] = int64_t{tile.lanes} * tile.vectors;
  for (const Tile& row : tile.rows) member.steps[row.axis] = row.size;
  member.cycles_per_point =
      tiled.choice.cycles / member.padded_points({member.extents.begin(), member.extents.end()});

  const Expr shortcut = shortcut_of(stage);
  for (const Expr& load : stage.loads()) {
    if (load.op() == Op::Data) continue;
    // What is rarely read costs nothing, unless a tile has to compute it.
    if (shortcut && !target_->is_intermediate(load->buffer) && !ir::contains(shortcut, load))
      continue;
    Access access = describe_access(target_->graph, load, vars);
    access.is_constant = target_->prepared.contains(load->buffer);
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
      member.least_offsets.resize(access.subscripts.size(), std::numeric_limits<double>::max());
      for (size_t d = 0; d < access.subscripts.size(); ++d) {
        member.least_offsets[d] = std::min(member.least_offsets[d], access.subscripts[d].low);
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
        const Member& producer = members_[access.producer];
        const Subscript& subscript = access.subscripts[d];
        double& size = sizes[access.producer][axis_of_dimension(*producer.tiled->stage, d)];
        // A tile computes one box, which also holds what lies between its readers' parts.
        const double span =
            subscript.span(sizes[m], access.shape[d]) + subscript.low - producer.least_offsets[d];
        size = std::max(size, std::min(span, access.shape[d]));
      }
    }
  }
}

std::vector<std::vector<double>> GroupModel::sizes() const {
  std::vector<std::vector<double>> sizes;
  fill_sizes(tile_, sizes);
  return sizes;
}

}  // namespace einforge::plan
