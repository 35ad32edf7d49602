#include "runtime/cpu_executable.h"

#include <array>
#include <memory_resource>
#include <optional>
#include <utility>

#include "runtime/view.h"
#include "support/error.h"

namespace einforge::runtime {
namespace {

ir::Exprs variables_of(ir::Exprs sizes, const ir::Program& program) {
  for (const ir::Exprs& strides : program.strides) {
    sizes.insert(sizes.end(), strides.begin(), strides.end());
  }
  return sizes;
}

/// The stride of each of the program's dimensions, if those that make one up are contiguous.
std::optional<std::vector<int64_t>> fold_strides(const DLTensor& tensor,
                                                 const std::vector<int>& folded) {
  std::vector<int64_t> result(folded.size(), 1);
  if (element_count(tensor) <= 1) return result;  // Rank 0 and shape [1] stand for each other.
  const std::vector<int64_t> strides = strides_of(tensor);
  int d = tensor.ndim;
  int64_t inner = 1;
  for (size_t group = folded.size(); group-- > 0;) {
    result[group] = inner;  // Any will do for a dimension of one element.
    int64_t extent = 1;
    for (int k = 0; k < folded[group]; ++k) {
      if (tensor.shape[--d] == 1) continue;
      if (extent == 1) result[group] = strides[d];
      if (strides[d] != result[group] * extent) return std::nullopt;
      extent *= tensor.shape[d];
    }
    inner *= extent;
  }
  return result;
}

}  // namespace

CpuExecutable::Variant::Variant(const NativeProgram& native, const ir::Exprs& sizes,
                                Threads threads)
    : code(native.code),
      strides(native.program.strides),
      executor(native.program.run, native.routines, variables_of(sizes, native.program), threads) {}

CpuExecutable::CpuExecutable(Parts parts)
    : build_strided_(std::move(parts.build_strided)),
      sizes_(std::move(parts.sizes)),
      folded_(std::move(parts.folded)),
      threads_(parts.threads),
      constants_(std::move(parts.constants)),
      dense_(parts.dense, sizes_, threads_) {}

bool CpuExecutable::takes_strides(size_t argument, const DLTensor& tensor) const {
  if (folded_[argument].empty()) return false;
  const auto strides = fold_strides(tensor, folded_[argument]);
  return strides && strides->back() == 1;
}

const CpuExecutable::Variant& CpuExecutable::strided() const {
  const std::scoped_lock lock(building_);
  if (!strided_) strided_ = std::make_unique<const Variant>(build_strided_(), sizes_, threads_);
  return *strided_;
}

void CpuExecutable::run(std::span<const DLTensor> arguments, std::span<const int64_t> sizes) const {
  std::array<std::byte, 512> space;
  std::pmr::monotonic_buffer_resource arena(space.data(), space.size());
  std::pmr::vector<void*> addresses(arguments.size(), &arena);
  bool dense = true;
  for (size_t i = 0; i < arguments.size(); ++i) {
    addresses[i] = address(arguments[i]);
    dense = dense && (folded_[i].empty() || is_dense(arguments[i]));
  }
  if (dense) {
    dense_.executor.run(addresses, constants_->addresses(), sizes);
    return;
  }

  const Variant& variant = strided();
  std::vector<int64_t> values(sizes.begin(), sizes.end());
  for (size_t i = 0; i < variant.strides.size(); ++i) {
    if (variant.strides[i].empty()) continue;
    const auto strides = fold_strides(arguments[i], folded_[i]);
    if (!strides || strides->size() != variant.strides[i].size() + 1) {
      internal_error("a strided argument does not fit its program");
    }
    values.insert(values.end(), strides->begin(), strides->end() - 1);
  }
  variant.executor.run(addresses, constants_->addresses(), values);
}

int64_t CpuExecutable::scratch_bytes(std::span<const int64_t> sizes) const {
  return dense_.executor.scratch_bytes(sizes);
}

}  // namespace einforge::runtime
