#pragma once

// The tensors of one call of an operator, as its program takes them.

#include <string>
#include <string_view>
#include <vector>

#include "ops/definition.h"

namespace einforge::ops {

struct Passed {
  Passed(size_t parameter, int item, const DLTensor& tensor)
      : parameter(parameter), item(item), tensor(tensor) {}

  size_t parameter;
  int item;  ///< Its place in a list.
  DLTensor tensor;
  std::string_view fp8;  ///< As in Given.
  std::vector<Label> labels;
};

class Arguments {
 public:
  /// Numbers and sizes become tensors. Refuses a bad tensor, and a wrong rank.
  Arguments(const Schema& schema, Values values);

  [[nodiscard]] const Schema& schema() const { return schema_; }
  [[nodiscard]] const Values& values() const { return values_; }
  std::vector<Passed>& tensors() { return tensors_; }
  [[nodiscard]] const std::vector<Passed>& tensors() const { return tensors_; }

  [[nodiscard]] std::string name_of(const Passed& passed) const;
  /// With fixed sizes.
  [[nodiscard]] Given declare(const Passed& passed) const;
  /// A view of `tensor`'s elements, which lasts as long as this does.
  DLTensor view(DLTensor tensor, std::vector<int64_t> shape, std::vector<int64_t> strides);
  /// Likewise.
  DLTensor keep(Tensor tensor);

 private:
  void add(size_t parameter, int item, const DLTensor& tensor);
  DLTensor scalar(const Arg::Value& number);

  const Schema& schema_;
  Values values_;
  std::vector<Passed> tensors_;
  std::vector<std::vector<int64_t>> lists_;
  std::vector<Tensor> kept_;
};

/// "float8_e4m3fn" or "float8_e5m2", or else nothing.
std::string_view fp8_name(DLDataType dtype);

}  // namespace einforge::ops
