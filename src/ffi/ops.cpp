// The operators, for python/einforge/ops and for any other user of TVM-FFI.

#include "einforge/ops.h"

#include <optional>
#include <string>
#include <utility>

#include "einforge/quantized_linear.h"
#include "ffi/values.h"

namespace einforge::ffi {
namespace {

/// (each parameter..., outputs...), with all the outputs or none. Without them it returns the
/// results.
Value function_of(std::string_view name) {
  const ops::Operator callee(name);
  return make_function([callee, count = callee.parameters().size()](Arguments& arguments) {
    std::vector<ops::Arg> given;
    given.reserve(count);
    while (given.size() < count && arguments.remaining() > 0) given.push_back(arguments.any());
    return results_of(callee.call(std::move(given), arguments.other_tensors()));
  });
}

/// Makes each operator the global function "einforge.ops.NAME". -> [(name, [parameter])]
Value register_operators(Arguments& /*arguments*/) {
  std::vector<Value> described;
  for (const std::string_view name : ops::operator_names()) {
    const std::string global = "einforge.ops." + std::string(name);
    const TVMFFIByteArray bytes{global.data(), global.size()};
    TVMFFIObjectHandle function = function_of(name).release().v_obj;
    const Value owner = Value::adopt(function);
    check(TVMFFIFunctionSetGlobal(&bytes, function, /*allow_override=*/1));
    const std::vector<std::string_view> parameters = ops::Operator(name).parameters();
    described.push_back(array_of(name, array_of_texts({parameters.begin(), parameters.end()})));
  }
  return Value(described);
}

/// (lhs, rhs, transa, transb, library) -> (result, warnings)
Value matmul(Arguments& arguments) {
  const DLTensor& lhs = arguments.tensor();
  const DLTensor& rhs = arguments.tensor();
  const bool transa = arguments.integer() != 0;
  const bool transb = arguments.integer() != 0;
  return with_warnings(
      [&] { return Value(ops::matmul(lhs, rhs, transa, transb, arguments.text())); });
}

/// (data, weight, pad, stride, library) -> (result, warnings)
Value conv2d(Arguments& arguments) {
  const DLTensor& data = arguments.tensor();
  const DLTensor& weight = arguments.tensor();
  const std::string_view pad = arguments.text();
  const int64_t stride = arguments.integer();
  return with_warnings(
      [&] { return Value(ops::conv2d(data, weight, pad, stride, arguments.text())); });
}

/// (blocks, format, bias) -> (call, embedding, in_features, out_features, layout)
Value quantized_linear(Arguments& arguments) {
  const DLTensor& blocks = arguments.tensor();
  const std::string_view format = arguments.text();
  const ops::QuantizedLinear layer(
      blocks, format, arguments.skip_none() ? std::nullopt : std::optional(arguments.tensor()));
  return array_of(make_function([layer](Arguments& rest) {
                    const DLTensor& input = rest.tensor();
                    const ops::Arg activation = rest.any();
                    const ops::Arg residual = rest.any();
                    return results_of(layer(input, activation, residual, rest.other_tensors()));
                  }),
                  make_function([layer](Arguments& rest) {
                    const DLTensor& ids = rest.tensor();
                    return results_of(layer.embedding(ids, rest.other_tensors()));
                  }),
                  layer.in_features(), layer.out_features(), layer.layout().text());
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(conv2d)
EINFORGE_FFI_EXPORT(matmul)
EINFORGE_FFI_EXPORT(quantized_linear)
EINFORGE_FFI_EXPORT(register_operators)
