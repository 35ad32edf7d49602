#include "ops/matmul.h"

#include <algorithm>
#include <optional>

#include "einforge/ops.h"
#include "ops/cublas_product.h"
#include "ops/libraries/cblas.h"
#include "ops/libraries/onednn.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

/// How far apart the lines are, if the elements along `dim` are neighbours and lines do not
/// overlap.
std::optional<int64_t> line_stride(const DLTensor& matrix, int dim) {
  const std::vector<int64_t> strides = runtime::strides_of(matrix);
  const int64_t length = matrix.shape[dim];
  const int64_t stride = matrix.shape[1 - dim] == 1 ? length : strides[1 - dim];
  if ((length > 1 && strides[dim] != 1) || stride < length) return std::nullopt;
  return stride;
}

Tensor stage_factor(const DLTensor& matrix) {
  return staged(matrix, line_stride(matrix, 0) || line_stride(matrix, 1));
}

Gemm::Factor describe_factor(const DLTensor& matrix, bool transposed) {
  const std::optional<int64_t> by_rows = line_stride(matrix, 1);
  return {runtime::address(matrix), by_rows ? *by_rows : line_stride(matrix, 0).value_or(0),
          transposed == by_rows.has_value()};
}

/// No operand is empty.
void run_library(const Matmul& product, Provider provider, const DLTensor& out) {
  const Tensor a = stage_factor(product.lhs);
  const Tensor b = stage_factor(product.rhs);
  const Tensor c = staged(
      out, line_stride(out, 1) && !runtime::may_overlap(out, a) && !runtime::may_overlap(out, b));
  const Gemm gemm{.m = out.shape[0],
                  .n = out.shape[1],
                  .k = product.lhs.shape[product.transa ? 0 : 1],
                  .a = describe_factor(a, product.transa),
                  .b = describe_factor(b, product.transb),
                  .c = runtime::address(c),
                  .c_stride = line_stride(c, 1).value_or(0),
                  .alpha = product.alpha,
                  .beta = product.beta};
  if (provider == Provider::OneDnn) {
    onednn::sgemm(gemm);
  } else {
    (out.dtype.bits == 32 ? cblas::sgemm : cblas::dgemm)(gemm);
  }
  unstage(c, out);
}

}  // namespace

std::array<int64_t, 2> Matmul::output_shape(std::string_view title) const {
  check_operands(title, 2, {{"lhs", lhs}, {"rhs", rhs}});
  const int64_t columns = lhs.shape[transa ? 0 : 1];
  const int64_t rows = rhs.shape[transb ? 1 : 0];
  if (columns != rows) {
    fail("{}: the shared dimension is {} in 'lhs', {}{}, but {} in 'rhs', {}{}", title, columns,
         runtime::describe(lhs), transa ? " transposed" : "", rows, runtime::describe(rhs),
         transb ? " transposed" : "");
  }
  return {lhs.shape[transa ? 1 : 0], rhs.shape[transb ? 0 : 1]};
}

void Matmul::run(std::string_view title, Provider provider, const DLTensor& out) const {
  const auto [m, n] = output_shape(title);
  check_output(title, out, lhs, std::array{m, n});
  require(title, provider, {lhs, rhs, out});
  if (m == 0 || n == 0) return;
  if (provider == Provider::Own) {
    Operator("matmul").call(
        {lhs, rhs, transa, transb, named("out_dtype", runtime::dtype_name(out.dtype))}, {&out, 1});
  } else if (provider == Provider::Cublas) {
    run_cublas(*this, out);
  } else if (runtime::element_count(lhs) > 0) {
    run_library(*this, provider, out);
  } else {
    // Libraries disagree about an empty sum.
    const Tensor column = zeros(lhs.dtype, std::array<int64_t, 2>{m, 1});
    const Tensor row = zeros(lhs.dtype, std::array<int64_t, 2>{1, n});
    run_library({.lhs = column, .rhs = row, .beta = beta}, provider, out);
  }
}

Tensor matmul(const DLTensor& lhs, const DLTensor& rhs, bool transa, bool transb,
              std::string_view library) {
  constexpr std::string_view kTitle = "matmul";
  const Provider provider = provider_named(kTitle, library);
  if (provider == Provider::Own) return Operator(kTitle)(lhs, rhs, transa, transb);
  const Matmul product{lhs, rhs, transa, transb};
  Tensor out = result_for({lhs, rhs}, product.output_shape(kTitle));
  product.run(kTitle, provider, out);
  return out;
}

}  // namespace einforge::ops
