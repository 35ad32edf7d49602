#pragma once

// Questions about a Graph that the optimiser and the planner both ask.

#include <unordered_map>
#include <unordered_set>

#include "arith/range.h"
#include "graph/graph.h"

namespace einforge::graph {

using BufferSet = std::unordered_set<ir::Buffer>;

/// Roughly, the vector instructions for one node. Index arithmetic is free: it folds into
/// addresses.
int node_cost(const ir::Expr& e);
int cost_of(const ir::Exprs& exprs);

struct Read {
  size_t stage;
  ir::Expr load;
};
/// Every distinct load of each tensor, in the order of the stages.
std::unordered_map<ir::Buffer, std::vector<Read>> reads_of(const Graph& graph);

/// What must be stored whole, whoever reads it: the outputs, the targets of updates, and the
/// tensors of Extern stages.
BufferSet stored_buffers(const Graph& graph);
/// The tensors that an update takes over. A stage that reads one has to stay where it is.
BufferSet overwritten_buffers(const Graph& graph);
bool reads_any(const Stage& stage, const BufferSet& buffers);

/// The constants, and the tensors that can be derived from them once and kept.
BufferSet prepared_buffers(const Graph& graph);
/// Whether `exprs` need nothing from a call: they load only `prepared` tensors and use no size.
bool needs_no_call(const Graph& graph, const ir::Exprs& exprs, const BufferSet& prepared);

/// Whether an inner axis has bounds that depend on nothing but named sizes.
bool is_rectangular(const Stage& stage, const Axis& axis);
/// Whether they all have.
bool is_rectangular(const Stage& stage);
/// The range of every axis of `stage`, given those of Stage::axes. An inner axis that is already
/// in `box` is limited to it. A load may have any value, unless `box` fixes its subscripts and it
/// `is_ready`: then it is part of the result.
arith::Box with_inner_ranges(const Stage& stage, arith::Box box,
                             const std::function<bool(const ir::Buffer&)>& is_ready = nullptr);
/// The range of every axis over the whole stage.
arith::Box whole_box(const Stage& stage);

/// At the sample sizes, the extent of each of Stage::all_axes(); a guess where data decides.
std::vector<int64_t> sample_extents(const Graph& graph, const Stage& stage);
double sample_points(const Graph& graph, const Stage& stage);
double sample_elements(const Graph& graph, const ir::Buffer& buffer);
double sample_bytes(const Graph& graph, const ir::Buffer& buffer);

}  // namespace einforge::graph
