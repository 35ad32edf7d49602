#pragma once

// How Antares's evaluator fills, sums and counts tensors, and how results are compared.
// Tensors here are dense, with elements of `type`.

#include <cstdint>
#include <optional>
#include <string>

#include "einforge/tensor.h"
#include "graph/graph.h"

namespace einforge::cli {

/// The contents of input `number`, counted from 0.
void fill_with_pattern(const Tensor& tensor, ir::Type type, int64_t number);

double checksum(const Tensor& tensor, ir::Type type);

/// The elements of every result, times twice the reduced extents of those that have any.
double antares_flops(const graph::Graph& graph);

/// Says how many elements differ and which is the first. Integers must be equal. Floats must be
/// close for their type, relative to their own size or to the typical size in `want`.
std::optional<std::string> find_difference(const Tensor& got, const Tensor& want, ir::Type type);

/// The element at this position, as a person would write it.
std::string element_text(const Tensor& tensor, ir::Type type, int64_t position);

}  // namespace einforge::cli
