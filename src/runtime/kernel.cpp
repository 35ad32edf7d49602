#include "runtime/kernel.h"

#include <algorithm>
#include <string>
#include <utility>

#include "runtime/mover.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::runtime {
namespace {

/// Up to this many bytes, copying strided tensors is cheaper than compiling code for them.
constexpr int64_t kSmallStridedBytes = 16 << 10;

/// What a call does with one tensor, and how the tensor gets to the backend.
struct Use {
  bool read = false;
  bool written = false;
  bool strided = false;
  bool copied = false;
};

std::string title(const Signature& signature, size_t argument) {
  const size_t inputs = signature.inputs.size();
  if (argument < inputs) return fmt::format("updated input '{}'", signature.inputs[argument].name);
  return fmt::format("output '{}'", signature.outputs[argument - inputs].name);
}

void find_uses(const Signature& signature, std::span<const DLTensor> tensors, std::span<Use> uses) {
  const size_t inputs = signature.inputs.size();
  for (size_t i = 0; i < inputs; ++i) {
    uses[i] = {.read = true, .written = signature.inputs[i].updated};
  }
  for (size_t i = inputs; i < tensors.size(); ++i) {
    const auto& updated = signature.outputs[i - inputs].updated_input;
    uses[i].written = !updated || !same_view(tensors[i], tensors[*updated]);
  }
}

/// Refuses writes that collide, and has an input that a write would spoil read from a copy.
void resolve_overlaps(const Signature& signature, std::span<const DLTensor> tensors,
                      std::span<Use> uses, const Mover* mover) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!uses[i].written) continue;
    if (may_overlap_itself(tensors[i])) {
      fail("{}: expected distinct elements, got a view that overlaps itself, as a broadcast does",
           title(signature, i));
    }
    for (size_t j = 0; j < tensors.size(); ++j) {
      const bool matters = uses[j].written ? j < i : uses[j].read && !uses[j].copied;
      if (!matters || !may_share_memory(tensors[i], tensors[j], mover)) continue;
      if (uses[j].written) {
        fail("{}: expected memory of its own, got some that {} also writes", title(signature, i),
             title(signature, j));
      }
      // Either side will do, and the smaller is cheaper.
      const bool output_is_smaller = dense_bytes(tensors[i]) <= dense_bytes(tensors[j]);
      if (!uses[i].copied) uses[output_is_smaller ? i : j].copied = true;
    }
  }
}

void choose_layouts(const Executable& executable, std::span<const DLTensor> tensors,
                    std::span<Use> uses, const Mover* mover) {
  int64_t strided_bytes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Use& use = uses[i];
    if (use.copied || !(use.read || use.written)) continue;
    if (!is_on_host(tensors[i])) {
      use.copied = !mover->is_usable(tensors[i]);
    } else if (!is_aligned(tensors[i])) {
      // A weight that is mapped from a file may start anywhere. Compiled code only needs
      // alignment to stream its stores.
      use.copied = use.written || !is_dense(tensors[i]) ||
                   dense_bytes(tensors[i]) <= kSmallStridedBytes ||
                   !executable.takes_strides(i, tensors[i]);
    } else if (!is_dense(tensors[i])) {
      use.strided = executable.takes_strides(i, tensors[i]);
      use.copied = !use.strided;
      if (use.strided) strided_bytes += dense_bytes(tensors[i]);
    }
  }
  if (strided_bytes > kSmallStridedBytes) return;
  for (Use& use : uses) use.copied = use.copied || use.strided;
}

/// Also between rank 0 and shape [1].
void copy_result(const DLTensor& from, DLTensor to, const Mover* mover) {
  if (from.ndim != to.ndim) {
    to.ndim = from.ndim;
    to.shape = from.shape;
    to.strides = nullptr;
  }
  copy_tensor(from, to, mover);
}

}  // namespace

Kernel::Kernel(Signature signature, std::unique_ptr<const Executable> executable)
    : binder_(std::move(signature)), executable_(std::move(executable)) {}

std::vector<Tensor> Kernel::call(std::span<const Argument> inputs,
                                 std::span<const Keyword> keywords) const {
  Binding binding;
  binding.mover = executable_->mover();
  binder_.bind_inputs(inputs, keywords, binding);
  std::vector<Tensor> results = binder_.allocate_outputs(binding);
  run(binding, true);
  return results;
}

void Kernel::call_into(std::span<const Argument> inputs, std::span<const DLTensor> outputs,
                       std::span<const Keyword> keywords) const {
  Binding binding;
  binding.mover = executable_->mover();
  binder_.bind_inputs(inputs, keywords, binding);
  binder_.bind_outputs(outputs, binding);
  run(binding, false);
}

void Kernel::run(Binding& binding, bool outputs_are_new) const {
  const std::span<DLTensor> tensors = binding.tensors;
  const size_t inputs = signature().inputs.size();
  const Mover* mover = binding.mover;
  std::pmr::vector<Use> uses(tensors.size(), &binding.arena);
  find_uses(signature(), tensors, uses);
  resolve_overlaps(signature(), outputs_are_new ? tensors.first(inputs) : tensors, uses, mover);
  choose_layouts(*executable_, tensors, uses, mover);

  std::vector<Tensor> copies;
  std::vector<std::pair<size_t, DLTensor>> destinations;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!uses[i].copied) continue;
    const Tensor& copy = copies.emplace_back(allocate_like(tensors[i], mover));
    if (uses[i].read) copy_tensor(tensors[i], copy, mover);
    if (uses[i].written) destinations.emplace_back(i, tensors[i]);
    tensors[i] = copy;
  }

  executable_->run(tensors, binding.sizes);

  for (size_t i = inputs; i < tensors.size(); ++i) {
    const auto& updated = signature().outputs[i - inputs].updated_input;
    if (updated && uses[i].written) copy_result(tensors[*updated], tensors[i], mover);
  }
  for (const auto& [i, destination] : destinations) copy_tensor(tensors[i], destination, mover);
}

}  // namespace einforge::runtime
