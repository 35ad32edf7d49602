#pragma once

#include "driver/backend.h"

namespace einforge::driver {

/// Builds a Job whose Graph may have probes (graph/probe.h). They print only under Job::debug.
///
/// The kernel itself is built without them, so a print() changes neither its plan nor its results.
/// Before each call, a second kernel computes the tensors that a statement's probes read, and the
/// reference evaluator walks their points. Tiles and threads thus cannot repeat or reorder lines.
Built build_with_prints(const Backend& backend, const Job& job);

}  // namespace einforge::driver
