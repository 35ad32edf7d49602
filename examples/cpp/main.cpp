// Compiles and runs kernels with no Python.

#include <einforge/einforge.h>

#include <array>
#include <iostream>
#include <numeric>
#include <span>
#include <vector>

namespace {

constexpr DLDataType kFloat32{kDLFloat, 32, 1};

/// Holds 1, 2, 3 and so on. Any DLTensor on the CPU would do as well.
einforge::Tensor counting(int64_t rows, int64_t columns) {
  einforge::Tensor tensor(kFloat32, std::array{rows, columns});
  std::iota(tensor.data<float>(), tensor.data<float>() + (rows * columns), 1.0F);
  return tensor;
}

}  // namespace

int main() {
  const einforge::Tensor weights = counting(3, 2);
  einforge::Options options;
  options.constants = {{"w", weights}};
  const einforge::Kernel linear =
      einforge::compile("y[M, N] +=! x[M, K] * w[K, N]", {{"x", "float32[rows:64, 3]"}}, options);

  const einforge::Tensor x = counting(2, 3);
  const std::vector<einforge::Tensor> results = linear({x});
  std::cout << "y:";
  for (const float value : std::span(results[0].data<float>(), 4)) std::cout << ' ' << value;
  std::cout << "\ntrace: " << *einforge::einsum("ii", {results[0]}).data<float>() << '\n';

  try {
    einforge::compile("y[I] = z[I]", {{"x", "float32[4]"}});
  } catch (const einforge::ProgramError& error) {
    std::cout << "refused at column " << error.column() << '\n';
  }
}
