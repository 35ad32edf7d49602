#pragma once

// Rewrites of the Graph that pay on any machine. Each keeps the values of the outputs.

#include "graph/graph.h"

namespace einforge::graph {

/// All of the passes below, in a good order.
void optimize(Graph& graph);

void remove_dead_stages(Graph& graph);

/// Simplifies index arithmetic, and drops inner axes that have one point.
void simplify_stage(const Graph& graph, Stage& stage);

/// Makes ir::exact the products and quotients in which one ulp could change a result outright:
/// those that are compared, rounded to whole numbers, or measured against their own maximum.
void pin_rounding(Graph& graph);

/// Turns a guard over a whole term, whose other side is the identity, into loop bounds.
void narrow_guards(Graph& graph);

/// Frees the axes along which an update cannot collide, and copies a target that it also reads.
void normalize_updates(Graph& graph);

/// Removes dimensions of extent 1.
void drop_unit_dimensions(Graph& graph);

/// Joins short neighbouring dimensions that every stage walks together, so that vectors fill.
void fold_dimensions(Graph& graph);

/// Substitutes maps into their readers where that adds little work.
void inline_maps(Graph& graph);

/// Where an output only copies an intermediate, has that computed in its place.
void remove_output_copies(Graph& graph);

/// Makes the one elementwise reader of a reduction part of its results.
void fuse_epilogues(Graph& graph);

}  // namespace einforge::graph
