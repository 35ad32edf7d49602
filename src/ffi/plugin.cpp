// The functions that python/einforge/_plugin.py calls.

#include "api/plugin.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "api/kernel_access.h"
#include "ffi/inputs.h"
#include "ffi/kernel.h"
#include "ffi/values.h"

namespace einforge::ffi {
namespace {

/// A number, a name, or [operator, operands...].
Value tree_of(const ir::Expr& e) {
  using enum ir::Op;
  static const std::map<ir::Op, std::string_view> kSymbols{
      {Add, "+"},   {Sub, "-"},   {Mul, "*"},   {Div, "/"},     {FloorDiv, "//"}, {FloorMod, "%"},
      {Min, "min"}, {Max, "max"}, {Lt, "<"},    {Le, "<="},     {Eq, "=="},       {Ne, "!="},
      {And, "and"}, {Or, "or"},   {Not, "not"}, {Select, "if"}, {Guard, "if"}};
  if (e.op() == Const) return Value(e->integer);
  if (e.op() == Var) return Value(e->name);
  std::vector<Value> parts;
  parts.emplace_back(kSymbols.at(e.op()));
  for (const ir::Expr& arg : e->args) parts.push_back(tree_of(arg));
  return Value(parts);
}

/// [name, default], and then the input and dimension that give it, if any does.
Value describe_size(const runtime::Signature& signature, size_t size) {
  const ir::Expr& var = signature.sizes[size];
  for (int64_t i = 0; i < std::ssize(signature.inputs); ++i) {
    const ir::Exprs& shape = signature.inputs[i].shape;
    if (const auto dim = std::ranges::find(shape, var); dim != shape.end()) {
      return array_of(var->name, signature.default_sizes[size], i, int64_t{dim - shape.begin()});
    }
  }
  return array_of(var->name, signature.default_sizes[size]);
}

/// ([size], [dtype, shape, updated input or None])
Value describe_signature(const runtime::Signature& signature) {
  std::vector<Value> sizes;
  for (size_t i = 0; i < signature.sizes.size(); ++i) sizes.push_back(describe_size(signature, i));
  std::vector<Value> results;
  for (const runtime::Parameter& output : signature.outputs) {
    std::vector<Value> shape;
    for (const ir::Expr& extent : output.shape) shape.push_back(tree_of(extent));
    const auto& updated = output.updated_input;
    results.push_back(
        array_of(output.dtype, shape, updated ? Value(static_cast<int64_t>(*updated)) : Value()));
  }
  return array_of(sizes, results);
}

/// (kernel, signature, whether it has checks, a function from other constants to the same four)
Value describe_fully(const Kernel& kernel) {
  return array_of(
      describe(kernel), describe_signature(KernelAccess::compiled(kernel).kernel.signature()),
      int64_t{Plugin::has_checks(kernel) ? 1 : 0}, make_function([kernel](Arguments& arguments) {
        std::vector<DLTensor> values;
        while (arguments.remaining() > 0) values.push_back(arguments.tensor());
        return with_warnings(
            [&] { return describe_fully(Plugin::with_constants(kernel, values)); });
      }));
}

/// (text, [name, type], [output], [[position]])
Plugin::Request read_program(Arguments& arguments) {
  Plugin::Request request{std::string(arguments.text())};
  request.inputs = read_inputs(arguments, request.options.samples);
  for (int64_t left = arguments.integer(); left > 0; --left) {
    request.options.outputs.emplace_back(arguments.text());
  }
  request.gradients.resize(arguments.integer());
  for (std::vector<int>& wrt : request.gradients) {
    wrt.resize(arguments.integer());
    for (int& position : wrt) position = static_cast<int>(arguments.integer());
  }
  return request;
}

/// (text) -> the fields of Outline
Value outline(Arguments& arguments) {
  const auto [interface, tensors] = Plugin::outline(arguments.text());
  std::vector<std::string> written = tensors.assigned;
  written.insert(written.end(), tensors.scattered.begin(), tensors.scattered.end());
  std::vector<Value> ties;
  for (const auto& [name, numbers] : interface.ties) {
    std::vector<Value> own;
    for (const int64_t number : numbers) own.emplace_back(number);
    ties.push_back(array_of(name, own));
  }
  return array_of(array_of_texts(interface.inputs), array_of_texts(tensors.scattered),
                  array_of_texts(written), tensors.last, array_of_texts(interface.keywords), ties);
}

/// (program...) -> signature
Value describe_program(Arguments& arguments) {
  return describe_signature(Plugin::describe(read_program(arguments)));
}

/// (program...) -> [position]
Value twin_outputs(Arguments& arguments) {
  std::vector<Value> firsts;
  for (const int64_t first : Plugin::twins(read_program(arguments))) firsts.emplace_back(first);
  return Value(firsts);
}

/// (program..., backend, tune, trials, trusts records, is generated, [name, constant],
/// [name, sample]) -> (as describe_fully(), warnings)
Value compile_for_plugin(Arguments& arguments) {
  Plugin::Request request = read_program(arguments);
  request.options.backend = arguments.text();
  request.options.tune = std::get<double>(arguments.tensor_or_number());
  request.trials = arguments.integer();
  request.trusts_records = arguments.integer() != 0;
  request.is_generated = arguments.integer() != 0;
  for (auto* tensors : {&request.options.constants, &request.options.samples}) {
    for (int64_t left = arguments.integer(); left > 0; --left) {
      tensors->push_back({std::string(arguments.text()), arguments.tensor()});
    }
  }
  return with_warnings([&] { return describe_fully(Plugin::compile(request)); });
}

/// (tensor...) -> a function that gives eight bytes for each
Value watch(Arguments& arguments) {
  std::vector<DLTensor> tensors;
  while (arguments.remaining() > 0) tensors.push_back(arguments.tensor());
  return make_function([sample = Plugin::watch(tensors)](Arguments& /*none*/) {
    const std::vector<uint64_t> digests = sample();
    return Value::of_bytes(
        {reinterpret_cast<const char*>(digests.data()), digests.size() * sizeof(uint64_t)});
  });
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(compile_for_plugin)
EINFORGE_FFI_EXPORT(describe_program)
EINFORGE_FFI_EXPORT(outline)
EINFORGE_FFI_EXPORT(twin_outputs)
EINFORGE_FFI_EXPORT(watch)
