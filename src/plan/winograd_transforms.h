#pragma once

// The linear maps of Winograd's F(2, 3) and F(4, 3), along any number of dimensions:
//
//   outputs = transform_products(transform_inputs(inputs) * transform_taps(taps))
//
// Each takes and returns a cube of values in row-major order. Along a side there are `outputs`
// outputs, 3 taps, and `outputs` + 2 inputs and products.

#include "ir/expr.h"

namespace einforge::plan {

inline constexpr int kWinogradTaps = 3;
/// The rewrite puts this many stages, which carry the data, just before the one that it changes.
inline constexpr int kWinogradDataStages = 4;

ir::Exprs transform_inputs(ir::Exprs inputs, int outputs, size_t dimensions);
ir::Exprs transform_taps(ir::Exprs taps, int outputs, size_t dimensions);
ir::Exprs transform_products(ir::Exprs products, int outputs, size_t dimensions);

}  // namespace einforge::plan
