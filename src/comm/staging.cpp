#include "comm/staging.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/binding.h"
#include "runtime/device_context.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::comm {

Staging::Staging(const DLTensor& x, const Outputs& out, size_t results) : x_(x), out_(out) {
  if (!runtime::is_on_host(x)) {
    if (x.device.device_type != kDLCUDA)
      fail("'x': expected a tensor on the CPU or on cuda, got one on {}",
           runtime::describe(x.device));
    home_ = driver::home_of(x, "'x'");
  }
  runtime::check_tensor("argument", "x", x, home_.mover);
  if (x.dtype.bits % 8 != 0 || x.dtype.lanes != 1)
    fail("'x': expected elements of whole bytes, got {}", runtime::describe(x));
  if (runtime::dense_bytes(x) >= int64_t{1} << 31)
    fail("'x': expected less than 2 GiB, got {}", runtime::describe(x));
  if (!out.empty() && out.size() != results)
    fail("'out': expected {} tensors, got {}", results, out.size());
}

void Staging::check(std::string_view name, const DLTensor& tensor,
                    std::span<const int64_t> shape) const {
  runtime::check_tensor("argument", name, tensor, home_.mover);
  if (!runtime::same_dtype(tensor.dtype, x_.dtype) ||
      !std::ranges::equal(runtime::shape_of(tensor), shape) ||
      runtime::is_on_host(tensor) != runtime::is_on_host(x_)) {
    fail("'{}': expected {}[{}] on {}, got {} on {}", name, runtime::dtype_name(x_.dtype),
         fmt::join(shape, ", "), runtime::describe(x_.device), runtime::describe(tensor),
         runtime::describe(tensor.device));
  }
}

bool Staging::is_usable(const DLTensor& tensor) const {
  return home_.mover != nullptr ? home_.mover->is_usable(tensor)
                                : runtime::is_dense(tensor) && runtime::is_aligned(tensor);
}

void Staging::note_use(const DLTensor& tensor) const {
  if (home_.mover == nullptr) return;
  runtime::DeviceContext& context = home_.mover->context();
  context.pool().note_use(tensor.data, context.stream());
}

Tensor Staging::allocate(std::span<const int64_t> shape) const {
  return home_.mover != nullptr ? home_.mover->allocate(x_.dtype, shape) : Tensor(x_.dtype, shape);
}

void* Staging::input(std::string_view name, const DLTensor& tensor,
                     std::span<const int64_t> shape) {
  if (&tensor != &x_) check(name, tensor, shape);
  note_use(tensor);
  if (is_usable(tensor)) return runtime::address(*inputs_.emplace_back(&tensor));
  runtime::copy_tensor(tensor, copies_.emplace_back(allocate(shape)), home_.mover);
  return runtime::address(copies_.back());
}

void* Staging::output(std::span<const int64_t> shape, bool may_be_input) {
  if (out_.empty()) return runtime::address(results_.emplace_back(allocate(shape)));
  const DLTensor& out = out_[results_.size()];
  check("out", out, shape);
  note_use(out);
  const auto overlaps = [&](const DLTensor& other) {
    return runtime::may_share_memory(out, other, home_.mover);
  };
  const bool is_dense = is_usable(out);
  if ((!is_dense && runtime::may_overlap_itself(out)) ||
      std::ranges::any_of(std::span(out_).first(results_.size()), overlaps)) {
    fail("'out': expected distinct elements, got some that overlap");
  }
  const bool is_direct =
      is_dense && std::ranges::none_of(inputs_, [&](const DLTensor* input) {
        return overlaps(*input) && !(may_be_input && runtime::same_view(out, *input));
      });
  return runtime::address(results_.emplace_back(is_direct ? Tensor::borrow(out) : allocate(shape)));
}

void* Staging::scratch(int64_t count) {
  return runtime::address(copies_.emplace_back(allocate({&count, 1})));
}

std::vector<Tensor> Staging::finish() {
  for (size_t i = 0; i < out_.size(); ++i) {
    if (runtime::address(results_[i]) == runtime::address(out_[i])) continue;
    runtime::copy_tensor(results_[i], out_[i], home_.mover);
    results_[i] = Tensor::borrow(out_[i]);
  }
  return std::move(results_);
}

}  // namespace einforge::comm
