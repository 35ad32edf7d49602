#pragma once

// A print() is a probe: a stage that nothing reads, so that it has no effect on the plan. Its place
// among the stages says which versions of the tensors it sees. Its loads have no proof and no
// Check.

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace einforge::graph {

/// Shows `value` at each point of `axes`, in order, where `condition` holds. Labels are distinct.
Stage make_probe(const std::string& label, std::vector<Axis> axes, const ir::Expr& condition,
                 const ir::Expr& value);

bool is_probe(const Stage& stage);

// The axes of a probe are its inner ones.
std::string_view label_of_probe(const Stage& probe);
inline const ir::Expr& condition_of_probe(const Stage& probe) { return probe.terms[0]; }
inline const ir::Expr& value_of_probe(const Stage& probe) { return probe.terms[1]; }

}  // namespace einforge::graph
