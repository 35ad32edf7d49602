#pragma once

// A collective's tensors, as the dense memory that MPI, NCCL and the board need.

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "comm/arithmetic.h"
#include "driver/device_code.h"
#include "einforge/comm.h"

namespace einforge::comm {

class Staging {
 public:
  /// All tensors must have the dtype and the place of `x`. `out` has `results` tensors, or none.
  Staging(const DLTensor& x, const Outputs& out, size_t results);

  [[nodiscard]] Elements elements() const { return {x_.dtype, x_.device}; }
  [[nodiscard]] const driver::Home& home() const { return home_; }

  /// Inputs come first.
  void* input(std::string_view name, const DLTensor& tensor, std::span<const int64_t> shape);
  /// It overlaps no input, except that with `may_be_input` it can be exactly one.
  void* output(std::span<const int64_t> shape, bool may_be_input);
  void* scratch(int64_t count);

  /// Puts the results where the caller wants them.
  std::vector<Tensor> finish();

 private:
  void check(std::string_view name, const DLTensor& tensor, std::span<const int64_t> shape) const;
  void note_use(const DLTensor& tensor) const;
  [[nodiscard]] bool is_usable(const DLTensor& tensor) const;
  [[nodiscard]] Tensor allocate(std::span<const int64_t> shape) const;

  const DLTensor& x_;
  const Outputs& out_;
  driver::Home home_;
  std::vector<const DLTensor*> inputs_;  ///< Those that are read where they are.
  std::vector<Tensor> copies_, results_;
};

}  // namespace einforge::comm
