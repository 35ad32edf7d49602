#pragma once

// How loads move through memory as an axis advances, at the sample sizes.

#include <optional>

#include "graph/graph.h"

namespace einforge::plan {

/// In elements; nothing where the step is irregular.
std::optional<int64_t> stride_of(const graph::Graph& graph, const ir::Expr& load,
                                 const ir::Expr& var);

/// The largest step of any load in `values`. An irregular one counts as the largest there is.
int64_t widest_stride(const graph::Graph& graph, const ir::Exprs& values, const ir::Expr& var);

/// The largest parts of `values` that stream along `row` but would need gathers along `lane`.
/// A register tile computes them along `row`, and transposes them.
ir::Exprs transposed_parts(const graph::Graph& graph, const ir::Exprs& values, const ir::Expr& lane,
                           const ir::Expr& row);

/// Whether `load` reads panels that are cut along `var`.
bool reads_panels(const ir::Expr& load, const ir::Expr& var);

/// The width of the panels that `stage` reads along `var`, or 1.
int64_t panel_width(const graph::Stage& stage, const ir::Expr& var);

/// Whether the points of a register tile may differ in `var`: the inner bounds must not use it,
/// or be monotonic in it.
bool can_tile_in_registers(const graph::Stage& stage, const ir::Expr& var);

/// Whether the inner axes may be folded in any order: in chunks, in blocks or across lanes.
bool may_reorder_inner(const graph::Stage& stage);

/// Whether the inner `axis` can move innermost, as a vector axis must: no range depends on it.
bool can_vectorize_inner(const graph::Stage& stage, const graph::Axis& axis);

bool has_opaque_values(const graph::Stage& stage);

/// Whether a map has only a short axis after `axis`, so that shuffles make whole vectors to store.
bool is_interleaved(const graph::Stage& stage, int axis);

}  // namespace einforge::plan
