#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>

#include "graph/graph.h"

namespace einforge::interpreter {

/// How many values one print() shows in one call of a kernel.
inline constexpr int kMostPrintedValues = 1000;

/// Appends a line to `text` for each value of a probe (graph/probe.h). `tensors` has the dense
/// elements of all that it loads. A load out of range raises an Error, and the lines so far stay.
void run_probe(const graph::Stage& probe, std::span<const graph::Size> sizes,
               std::span<const int64_t> values,
               const std::unordered_map<ir::Buffer, void*>& tensors, std::string& text);

}  // namespace einforge::interpreter
