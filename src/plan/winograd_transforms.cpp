#include "plan/winograd_transforms.h"

namespace einforge::plan {
namespace {

using ir::Expr;
using ir::Exprs;

// F(2, 3) interpolates at 0, 1, -1 and infinity, and F(4, 3) at 0, A, -A, B, -B and infinity.
// These lose less than half as much as 1 and 2 do, and their powers are exact in float32.
constexpr double kA = 11.0 / 16;
constexpr double kB = 3.0 / 2;
constexpr double kAA = kA * kA;
constexpr double kBB = kB * kB;

Expr times(double factor, const Expr& value) { return value * ir::real(value.type(), factor); }

Exprs inputs_along_a_line(const Exprs& d, int outputs) {
  if (outputs == 2) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  Exprs line{times(kAA * kBB, d[0]) + (times(-kAA - kBB, d[2]) + d[4])};
  for (const auto& [point, other] : {std::pair(kA, kBB), std::pair(kB, kAA)}) {
    const Expr even = times(-other, d[2]) + d[4];
    const Expr odd = times(-other, d[1]) + d[3];
    line.insert(line.end(), {even + times(point, odd), even + times(-point, odd)});
  }
  line.push_back(times(kAA * kBB, d[1]) + (times(-kAA - kBB, d[3]) + d[5]));
  return line;
}

Exprs taps_along_a_line(const Exprs& g, int outputs) {
  if (outputs == 2)
    return {g[0], times(0.5, g[0] + g[2] + g[1]), times(0.5, g[0] + g[2] - g[1]), g[2]};
  Exprs line{times(1 / (kAA * kBB), g[0])};
  for (const auto& [point, other] : {std::pair(kA, kBB), std::pair(kB, kAA)}) {
    const double square = point * point;
    const double scale = 1 / (2 * square * (square - other));
    const Expr even = times(scale, g[0]) + times(scale * square, g[2]);
    line.insert(line.end(),
                {even + times(scale * point, g[1]), even + times(-scale * point, g[1])});
  }
  line.push_back(g[2]);
  return line;
}

Exprs products_along_a_line(const Exprs& m, int outputs) {
  const Expr even_a = m[1] + m[2];
  const Expr odd_a = m[1] - m[2];
  if (outputs == 2) return {m[0] + even_a, odd_a + m[3]};
  const Expr even_b = m[3] + m[4];
  const Expr odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, times(kA, odd_a) + times(kB, odd_b),
          times(kAA, even_a) + times(kBB, even_b),
          times(kAA * kA, odd_a) + (times(kBB * kB, odd_b) + m[5])};
}

/// Each round transforms the last dimension and makes it the first.
Exprs along_each_dimension(Exprs cube, int side, int outputs, size_t dimensions,
                           Exprs (*transform)(const Exprs&, int)) {
  for (size_t round = 0; round < dimensions; ++round) {
    std::vector<Exprs> lines;
    for (auto first = cube.begin(); first != cube.end(); first += side)
      lines.push_back(transform({first, first + side}, outputs));
    cube.clear();
    for (size_t position = 0; position < lines[0].size(); ++position) {
      for (const Exprs& line : lines) cube.push_back(line[position]);
    }
  }
  return cube;
}

}  // namespace

Exprs transform_inputs(Exprs inputs, int outputs, size_t dimensions) {
  return along_each_dimension(std::move(inputs), outputs + kWinogradTaps - 1, outputs, dimensions,
                              inputs_along_a_line);
}

Exprs transform_taps(Exprs taps, int outputs, size_t dimensions) {
  return along_each_dimension(std::move(taps), kWinogradTaps, outputs, dimensions,
                              taps_along_a_line);
}

Exprs transform_products(Exprs products, int outputs, size_t dimensions) {
  return along_each_dimension(std::move(products), outputs + kWinogradTaps - 1, outputs, dimensions,
                              products_along_a_line);
}

}  // namespace einforge::plan
