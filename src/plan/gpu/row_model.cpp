#include "plan/gpu/row_model.h"

#include <algorithm>
#include <bit>

#include "graph/analysis.h"
#include "plan/access.h"
#include "plan/gpu/rows.h"
#include "support/integer.h"

namespace einforge::plan::gpu {
namespace {

using graph::Stage;
using graph::StageKind;
using ir::Expr;

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kLargest = int64_t{1} << 31;

int64_t power_above(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(count, 1)));
}

int64_t block_threads(const device::Profile& profile) {
  return std::min(kBlockThreads,
                  static_cast<int64_t>(std::bit_floor<unsigned>(profile.threads_per_block)));
}

int64_t count_of(const std::vector<int64_t>& extents, const std::vector<int>& axes) {
  int64_t count = 1;
  for (const int axis : axes) count = std::min(count * std::min(extents[axis], kLargest), kLargest);
  return count;
}

/// The axes that a team would share out: a map's columns, or inner axes.
std::vector<int> team_axes(const graph::Graph& graph, const RowMember& member) {
  const Stage& stage = *member.stage;
  if (stage.kind == StageKind::Reduce || stage.kind == StageKind::Scan)
    return spread_axes(graph, stage);
  std::vector<int> others;
  for (int axis = 0; axis < std::ssize(stage.all_axes()); ++axis) {
    if (std::ranges::count(member.rows, axis) == 0) others.push_back(axis);
  }
  return others;
}

/// The bytes of the tensors that a stage streams through along `var`, less those that it jumps in.
double streamed_bytes(const graph::Graph& graph, const Stage& stage, const Expr& var) {
  ir::Exprs accesses = stage.loads();
  accesses.push_back(ir::load(stage.outputs[0], stage.written_indices()));
  double bytes = 0;
  for (const Expr& access : accesses) {
    const int64_t stride = widest_stride(graph, {access}, var);
    if (stride > 0)
      bytes += graph::sample_bytes(graph, access->buffer) * (stride == 1   ? 1
                                                             : stride <= 4 ? 0.25
                                                                           : -1);
  }
  return bytes;
}

/// As many as the widest tensor has in one load, if any tensor is read in order along `var`.
int lanes_along(const graph::Graph& graph, const Stage& stage, const Expr& var,
                const device::Profile& profile) {
  if (has_opaque_values(stage) || streamed_bytes(graph, stage, var) <= 0) return 1;
  ir::Exprs accesses = stage.loads();
  accesses.push_back(ir::load(stage.outputs[0], stage.written_indices()));
  int bytes = 1;
  for (const Expr& access : accesses) {
    if (ir::contains(access, var)) bytes = std::max(bytes, access.type().bytes());
  }
  return std::clamp(static_cast<int>(std::bit_floor<unsigned>(profile.vector_bytes / bytes)), 1,
                    16);
}

/// What the members' runs of axes allow, in one direction.
struct Direction {
  double bytes = 0;
  int lanes = 16;

  void add(const graph::Graph& graph, const Stage& stage, const std::vector<int>& axes,
           const device::Profile& profile) {
    if (axes.empty()) return;
    const Run run(stage, axes);
    const Expr& last = run.axes().back().var;
    bytes += streamed_bytes(graph, stage, last);
    int own = lanes_along(graph, stage, last, profile);
    // A vector that may span two rows of a tensor is not known to be aligned, unless all is dense.
    const bool is_dense = stage.kind == StageKind::Map && axes.size() == stage.axes.size() &&
                          std::ranges::all_of(stage.loads(), [&](const Expr& load) {
                            return load->args == stage.written_indices() &&
                                   load->buffer->shape == stage.outputs[0]->shape;
                          });
    const bool has_one_row = axes.size() == 1 && stage.all_axes().size() == 1;
    while (!run.divides(own) && !has_one_row && !(is_dense && ir::as_int(run.axes().back().end)))
      own /= 2;
    lanes = std::min(lanes, own);
  }
};

int64_t choose_team(const RowShape& shape, const device::Profile& profile) {
  const int64_t most = block_threads(profile);
  const int64_t enough = RowShape::enough_threads(profile);
  if (shape.along_rows) {
    const int64_t vectors = std::max<int64_t>(shape.rows / shape.lanes, 1);
    const int64_t wanted = std::min(power_above(enough / vectors), power_above(shape.length / 16));
    return std::clamp<int64_t>(
        wanted, 1,
        std::max<int64_t>(most / std::min<int64_t>(power_above(vectors), profile.warp_size), 1));
  }
  // A warp for each row needs no barrier. More threads hold a long row, or make up for few rows.
  const int64_t vectors = ceil_div(shape.length, shape.lanes);
  const int64_t wanted = std::max(
      {std::min<int64_t>(power_above(vectors), profile.warp_size), power_above(shape.length / 32),
       std::min(power_above(enough / std::max<int64_t>(shape.rows, 1)), power_above(vectors / 2))});
  return std::min(shape.has_fixed_length ? wanted : std::max<int64_t>(wanted, profile.warp_size),
                  most);
}

}  // namespace

int64_t RowShape::enough_threads(const device::Profile& profile) {
  return int64_t{profile.processors} *
         (profile.has("simd") ? 4 : profile.threads_per_processor / 2);
}

int64_t RowShape::row_threads(const device::Profile& profile) const {
  const int64_t most = std::max<int64_t>(block_threads(profile) / team, 1);
  const int64_t vectors = ceil_div(rows, along_rows ? lanes : 1);
  // Smaller blocks spread little work over more processors, but warps stay whole.
  const int64_t least =
      profile.has("simd") ? 1 : std::max<int64_t>(profile.warp_size / (along_rows ? 1 : team), 1);
  const int64_t spread = power_above(vectors / (4 * int64_t{profile.processors}));
  return std::min(
      std::max(spread, team > 1 && along_rows ? std::min(least, power_above(vectors)) : least),
      most);
}

RowShape model_rows(const graph::Graph& graph, const std::vector<RowMember>& members,
                    const device::Profile& profile) {
  const Stage& root = *members.back().stage;
  RowShape shape{.may_share = true,
                 .rows = count_of(graph::sample_extents(graph, root), members.back().rows)};
  Direction rows;
  Direction columns;
  for (const RowMember& member : members) {
    const Stage& stage = *member.stage;
    const std::vector<int> others = team_axes(graph, member);
    rows.add(graph, stage, member.rows, profile);
    columns.add(graph, stage, others, profile);
    shape.length = std::max(shape.length, count_of(graph::sample_extents(graph, stage), others));
    const bool is_regular = is_rectangular(stage);
    shape.has_fixed_length &= !is_regular || ir::as_int(Run(stage, others).count()).has_value();
    shape.may_share &= stage.kind != StageKind::Reduce || may_reorder_inner(stage);
    if (stage.inner.empty()) continue;
    shape.may_share &= stage.kind != StageKind::Update &&
                       stage.reducer.kind != graph::ReducerKind::Ordered &&
                       (is_regular || stage.kind != StageKind::Scan);
    if (others.size() < stage.inner.size()) rows.lanes = columns.lanes = 1;
    const auto varies = [&](const graph::Axis& axis) {
      const Expr extent = axis.end - axis.begin;
      return extent->has_load || ir::contains(extent, stage.all_axes()[member.rows.back()].var) ||
             (!is_regular && !Run(stage, member.rows).divides(rows.lanes));
    };
    if (!member.rows.empty() && std::ranges::any_of(stage.inner, varies)) rows.lanes = 1;
  }
  const bool is_long = shape.length >= 16 || !shape.has_fixed_length;
  shape.along_rows =
      !members.back().rows.empty() &&
      (!shape.may_share || !is_long || (rows.bytes > columns.bytes && shape.rows >= 4));
  shape.may_share &= !(shape.along_rows && root.kind == StageKind::Scan) &&
                     (shape.length > 1 || !shape.has_fixed_length);
  shape.most_lanes = shape.along_rows ? rows.lanes : shape.may_share ? columns.lanes : 1;
  shape.lanes = shape.most_lanes;
  // Vectors are not worth leaving processors idle for.
  const int64_t spare =
      shape.along_rows && shape.length < 256 && ir::as_int(Run(root, members.back().rows).count())
          ? shape.rows
          : kLargest;
  while (shape.lanes > 1 && profile.has("narrow") && !profile.has("simd") &&
         spare / shape.lanes < int64_t{profile.processors} * kBlockThreads)
    shape.lanes /= 2;
  if (shape.may_share && !profile.has("simd")) shape.team = choose_team(shape, profile);
  return shape;
}

}  // namespace einforge::plan::gpu
