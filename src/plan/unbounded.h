#pragma once

#include "graph/analysis.h"

namespace einforge::plan {

/// The tensors that must stay in tiles, as attention's scores must, however well they fit the
/// caches at the samples: those with more named sizes than any input or output, and those of which
/// a loaded range may need only a little.
graph::BufferSet too_large_to_store(const graph::Graph& graph);

}  // namespace einforge::plan
