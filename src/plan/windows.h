#pragma once

// Finds the sliding windows in a sum of products.

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace einforge::plan {

/// A sum over taps and channels of data[position + tap] * filter[tap], in which the axes are told
/// apart by the factors that use them.
struct WindowedSum {
  struct Window {
    graph::Axis position, tap;
    ir::Expr offset;  ///< Of the tap in the window, from 0. It may run against the tap's axis.
    ir::Expr sum;     ///< A new variable for position + offset.
  };

  std::vector<Window> windows;
  ir::Expr data;    ///< Uses each window's `sum`, and neither its position nor its tap.
  ir::Expr filter;  ///< Uses no position.
  /// The stage's other axes: those that the data uses, and the rest.
  std::vector<graph::Axis> batches, filters;
  std::vector<graph::Axis> channels;  ///< Its other inner axes, which start at 0.
};

/// With the windows of `taps` taps and unit stride, if a float sum has any.
std::optional<WindowedSum> find_windows(const graph::Graph& graph, const graph::Stage& stage,
                                        int taps);

}  // namespace einforge::plan
