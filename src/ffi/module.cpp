// The functions that python/einforge calls. Their arguments are flat: a list is its length followed
// by its items.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "api/kernel_access.h"
#include "api/tracer.h"
#include "einforge/einforge.h"
#include "ffi/inputs.h"
#include "ffi/kernel.h"
#include "ffi/values.h"

namespace einforge::ffi {
namespace {

/// (inputs..., outputs...), with all the outputs or none. Without them it returns the result, or an
/// array of several, in which None stands for an updated input.
Value call(const Kernel& kernel, Arguments& arguments, const std::vector<Keyword>& keywords) {
  const runtime::Signature& signature = KernelAccess::compiled(kernel).kernel.signature();
  const size_t positional = signature.positional();
  std::vector<Argument> inputs;
  inputs.reserve(positional);
  while (inputs.size() < positional) inputs.push_back(arguments.tensor_or_number());
  const std::vector<DLTensor> outputs = arguments.other_tensors();

  if (!outputs.empty()) {
    kernel.run(inputs, outputs, keywords);
    return {};
  }
  std::vector<Tensor> results = kernel(inputs, keywords);
  DLDevice place{kDLCPU, 0};
  std::vector<Value> values;
  values.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!signature.outputs[i].updated_input) place = results[i].view().device;
    values.push_back(signature.outputs[i].updated_input ? Value() : Value(std::move(results[i])));
  }
  return shielded(values.size() == 1 ? std::move(values[0]) : Value(values), place);
}

/// ([name, value], inputs..., outputs...)
Value call_with_keywords(const Kernel& kernel, Arguments& arguments) {
  std::vector<Keyword> keywords;
  for (int64_t left = arguments.integer(); left > 0; --left) {
    keywords.push_back({arguments.text(), arguments.tensor_or_number()});
  }
  return call(kernel, arguments, keywords);
}

/// (path) -> (None, warnings)
Value save(const Kernel& kernel, Arguments& arguments) {
  return with_warnings([&] {
    kernel.save(arguments.path());
    return Value();
  });
}

/// (tune, input...) -> (kernel, warnings)
Value grad(const Kernel& kernel, Arguments& arguments) {
  const double tune = std::get<double>(arguments.tensor_or_number());
  std::vector<std::string> wrt;
  while (arguments.remaining() > 0) wrt.emplace_back(arguments.text());
  return with_warnings([&] { return describe(einforge::grad(kernel, wrt, tune)); });
}

}  // namespace

Value describe(const Kernel& kernel) {
  const driver::Compiled& compiled = KernelAccess::compiled(kernel);
  const runtime::Signature& signature = compiled.kernel.signature();
  std::vector<std::string> inputs;
  std::vector<std::string> updated;
  for (size_t i = 0; i < signature.positional(); ++i) {
    inputs.push_back(signature.inputs[i].name);
    if (signature.inputs[i].updated) updated.push_back(inputs.back());
  }
  std::vector<std::string> outputs;
  for (const runtime::Parameter& output : signature.outputs) {
    outputs.push_back(output.updated_input ? inputs[*output.updated_input] : output.name);
  }
  const auto plan = kernel.plan();
  return array_of(
      make_function([kernel](Arguments& rest) { return call(kernel, rest, {}); }),
      make_function([kernel](Arguments& rest) { return call_with_keywords(kernel, rest); }),
      array_of_texts(inputs), array_of_texts(updated), array_of_texts(outputs),
      plan ? Value(*plan) : Value(), kernel.explain(), compiled.report.scratch_bytes,
      make_function([kernel](Arguments&) {
        const auto source = kernel.source();
        return source ? Value(*source) : Value();
      }),
      make_function([kernel](Arguments& rest) { return save(kernel, rest); }),
      make_function([kernel](Arguments& rest) { return grad(kernel, rest); }));
}

namespace {

/// backend, plan, tune, debug, [name, type or sample], [name, value], [output]
std::pair<std::vector<Input>, Options> read_request(Arguments& arguments) {
  Options options;
  options.backend = arguments.text();
  if (!arguments.skip_none()) options.plan = arguments.text();
  options.tune = std::get<double>(arguments.tensor_or_number());
  options.debug = arguments.integer() != 0;
  std::vector<Input> inputs = read_inputs(arguments, options.samples);
  for (int64_t left = arguments.integer(); left > 0; --left) {
    options.constants.push_back({std::string(arguments.text()), arguments.tensor()});
  }
  for (int64_t left = arguments.integer(); left > 0; --left) {
    options.outputs.emplace_back(arguments.text());
  }
  return {std::move(inputs), std::move(options)};
}

/// (program, request...) -> (kernel, warnings)
Value compile(Arguments& arguments) {
  const std::string_view program = arguments.text();
  const auto request = read_request(arguments);
  return with_warnings(
      [&] { return describe(einforge::compile(program, request.first, request.second)); });
}

/// (request...) -> ([input], sizes_of(tensor), finish(results...) -> (kernel, warnings))
///
/// The caller keeps the request's samples until it has finished.
Value trace(Arguments& arguments) {
  const auto [inputs, options] = read_request(arguments);
  const auto tracer = std::make_shared<Tracer>(inputs, options);
  std::vector<Value> tensors;
  for (Tensor& input : tracer->inputs()) tensors.emplace_back(std::move(input));
  return array_of(shielded(Value(tensors), {kDLExtDev, 0}),
                  make_function([tracer](Arguments& rest) {
                    return array_of_texts(tracer->sizes_of(rest.tensor()));
                  }),
                  make_function([tracer](Arguments& rest) {
                    const std::vector<DLTensor> results = rest.other_tensors();
                    return with_warnings([&] { return describe(tracer->compile(results)); });
                  }));
}

/// (path) -> (kernel, warnings)
Value load(Arguments& arguments) {
  return with_warnings([&] { return describe(einforge::load(arguments.path())); });
}

/// (subscripts, operands...) -> (result, warnings)
Value einsum(Arguments& arguments) {
  const std::string_view subscripts = arguments.text();
  const std::vector<DLTensor> operands = arguments.other_tensors();
  return with_warnings([&] { return Value(einforge::einsum(subscripts, operands)); });
}

/// (tensor, DLPack type code) -> the same bits under that code, for types that NumPy cannot pass.
Value relabel(Arguments& arguments) {
  TVMFFIObjectHandle source = arguments.tensor_object();
  DLTensor prototype = *TVMFFITensorGetDLTensorPtr(source);
  prototype.dtype.code = static_cast<uint8_t>(arguments.integer());
  int64_t unused = 0;  // TVM-FFI gives rank 0 no strides, and then insists on some.
  if (prototype.ndim == 0) prototype.shape = prototype.strides = &unused;
  TVMFFIObjectHandle view = nullptr;
  check(TVMFFITensorCreateUnsafeView(source, &prototype, &view));
  return Value::adopt(view);
}

Value version(Arguments& /*arguments*/) { return Value(einforge::version()); }

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(compile)
EINFORGE_FFI_EXPORT(einsum)
EINFORGE_FFI_EXPORT(load)
EINFORGE_FFI_EXPORT(relabel)
EINFORGE_FFI_EXPORT(trace)
EINFORGE_FFI_EXPORT(version)
