#pragma once

// Collectives over all the processes that an MPI launcher started (docs/collectives.md). Without a
// launcher there is one rank, and MPI is not needed.
//
// Every rank makes the same calls in the same order. If any has a bad argument, or they disagree on
// one, all of them throw an Error, and nothing is written. Results are allocated unless `out` has
// one tensor for each; those may be the inputs.

#include <string_view>
#include <vector>

#include "einforge/tensor.h"

namespace einforge::comm {

using Outputs = std::vector<DLTensor>;

EINFORGE_API int rank();
EINFORGE_API int size();

/// `op` is "sum", "prod", "max" or "min".
EINFORGE_API Tensor allreduce(const DLTensor& x, std::string_view op = "sum",
                              const Outputs& out = {});

/// The ranks' tensors, joined along the first dimension.
EINFORGE_API Tensor allgather(const DLTensor& x, const Outputs& out = {});

/// This rank's share of allreduce(), along the first dimension.
EINFORGE_API Tensor reduce_scatter(const DLTensor& x, std::string_view op = "sum",
                                   const Outputs& out = {});

/// The values that `root` has. The others' tensors give only their type.
EINFORGE_API Tensor broadcast(const DLTensor& x, int64_t root = 0, const Outputs& out = {});

/// Gives y and h, where h = allreduce(x) + residual, and y is the RMS norm of h along the last
/// dimension, times `weight`.
EINFORGE_API std::vector<Tensor> allreduce_rms_norm(const DLTensor& x, const DLTensor& residual,
                                                    const DLTensor& weight, double eps = 1e-6,
                                                    const Outputs& out = {});

}  // namespace einforge::comm
