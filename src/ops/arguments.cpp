#include "ops/arguments.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/operands.h"
#include "ops/trace.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::ops {

Arguments::Arguments(const Schema& schema, Values values)
    : schema_(schema), values_(std::move(values)) {
  tensors_.reserve(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    const Arg::Value& value = values_[i];
    const Kind kind = schema.parameters[i].kind;
    if (const auto* one = std::get_if<DLTensor>(&value)) {
      add(i, 0, *one);
    } else if (const auto* list = std::get_if<std::vector<DLTensor>>(&value)) {
      if (list->empty()) fail("'{}': expected one or more tensors", schema.parameters[i].name);
      for (int item = 0; item < std::ssize(*list); ++item) add(i, item, (*list)[item]);
    } else if (kind == Kind::Size) {
      add(i, 0, keep({{kDLInt, 32, 1}, std::array<int64_t, 2>{0, std::get<int64_t>(value)}}));
    } else if (kind == Kind::Number && value.index() != 0) {
      add(i, 0, scalar(value));
    }
  }
  for (Passed& passed : tensors_)
    passed.labels = labels_of(schema, values_, passed.parameter, passed.tensor.ndim, passed.item);
}

void Arguments::add(size_t parameter, int item, const DLTensor& tensor) {
  const Parameter& own = schema_.parameters[parameter];
  Passed& passed = tensors_.emplace_back(parameter, item, tensor);
  if (is_traced(tensor)) return;
  passed.fp8 = fp8_name(tensor.dtype);
  if (!passed.fp8.empty()) passed.tensor.dtype = {kDLUInt, 8, 1};
  check_operand("argument", own.name, passed.tensor);

  const int last = tensor.ndim - 1;
  if (own.transposed_by.empty() || last < 1 || tensor.strides == nullptr ||
      tensor.strides[last - 1] != 1 || tensor.strides[last] == 1 || tensor.shape[last] == 1 ||
      tensor.shape[last - 1] == 1) {
    return;
  }
  std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  std::vector<int64_t> strides = runtime::strides_of(tensor);
  std::swap(shape[last], shape[last - 1]);
  std::swap(strides[last], strides[last - 1]);
  passed.tensor = view(passed.tensor, std::move(shape), std::move(strides));
  std::get<int64_t>(values_[schema_.position_of(own.transposed_by)]) ^= 1;
}

DLTensor Arguments::scalar(const Arg::Value& number) {
  if (const auto* whole = std::get_if<int64_t>(&number)) {
    const ir::Type type = ir::wrap_to(ir::kInt32, *whole) == *whole ? ir::kInt32 : ir::kInt64;
    const DLTensor made = keep({runtime::to_dlpack(type), {}});
    runtime::store_integer(type, made.data, *whole);
    return made;
  }
  // Not every device has float64.
  const bool is_wide = std::ranges::any_of(values_, [](const Arg::Value& value) {
    const auto* tensor = std::get_if<DLTensor>(&value);
    return tensor != nullptr && tensor->dtype.code == kDLFloat && tensor->dtype.bits == 64;
  });
  const ir::Type type = is_wide ? ir::kFloat64 : ir::kFloat32;
  const DLTensor made = keep({runtime::to_dlpack(type), {}});
  runtime::store_real(type, made.data, std::get<double>(number));
  return made;
}

std::string Arguments::name_of(const Passed& passed) const {
  const Parameter& own = schema_.parameters[passed.parameter];
  return std::string(own.name) + (own.kind == Kind::Tensors ? std::to_string(passed.item) : "");
}

Given Arguments::declare(const Passed& passed) const {
  Given given{{name_of(passed), runtime::dtype_name(passed.tensor.dtype)},
              passed.parameter,
              passed.labels,
              std::string(passed.fp8)};
  if (given.dtype() != "bool" && !ir::type_named(given.dtype()))
    fail("'{}': expected integers or floats, got {}", given.name(), given.dtype());
  for (const int64_t size : runtime::shape_of(passed.tensor))
    given.declared.shape.push_back({size});
  return given;
}

DLTensor Arguments::view(DLTensor tensor, std::vector<int64_t> shape,
                         std::vector<int64_t> strides) {
  tensor.ndim = static_cast<int>(shape.size());
  tensor.shape = lists_.emplace_back(std::move(shape)).data();
  tensor.strides = strides.empty() ? nullptr : lists_.emplace_back(std::move(strides)).data();
  return tensor;
}

DLTensor Arguments::keep(Tensor tensor) { return kept_.emplace_back(std::move(tensor)).view(); }

std::string_view fp8_name(DLDataType dtype) {
  // DLPack 1.1's codes.
  constexpr uint8_t kE4M3 = 10;
  constexpr uint8_t kE5M2 = 12;
  if (dtype.bits != 8 || dtype.lanes != 1) return {};
  if (dtype.code == kE4M3) return "float8_e4m3fn";
  return dtype.code == kE5M2 ? "float8_e5m2" : "";
}

}  // namespace einforge::ops
