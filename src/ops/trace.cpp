#include "ops/trace.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "frontend/rename.h"
#include "frontend/scope.h"
#include "ir/print.h"
#include "ir/traverse.h"
#include "ops/definition.h"
#include "ops/operands.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

struct OpenTraces {
  std::mutex mutex;
  std::map<int32_t, std::weak_ptr<Trace>> by_id;
  int32_t last_id = 0;
};

OpenTraces& open_traces() {
  static auto& traces = *new OpenTraces();  // A trace may outlive the statics.
  return traces;
}

bool has_same_elements(const DLTensor& a, const DLTensor& b) {
  return runtime::same_dtype(a.dtype, b.dtype) &&
         std::ranges::equal(runtime::shape_of(a), runtime::shape_of(b)) &&
         (a.data == b.data ||
          std::memcmp(runtime::address(a), runtime::address(b), runtime::dense_bytes(a)) == 0);
}

std::string dtype_of(const graph::Port& port) {
  return port.declared_dtype.empty() ? ir::to_string(port.buffer->type) : port.declared_dtype;
}

}  // namespace

std::shared_ptr<Trace> Trace::start(std::vector<frontend::Declaration> inputs,
                                    std::string backend) {
  auto trace = std::make_shared<Trace>();
  const frontend::Source none("");
  frontend::Scope scope(none, false);
  for (const frontend::Declaration& input : inputs) {
    scope.declare(input, frontend::Tensor::Role::Input);
    trace->tensors_.push_back(
        {input.name, input.dtype, scope.graph().inputs.back().buffer->shape, Role::Input});
  }
  trace->sizes_.sizes = scope.graph().sizes;
  trace->program_.inputs = std::move(inputs);
  trace->backend_ = std::move(backend);
  OpenTraces& open = open_traces();
  const std::scoped_lock lock(open.mutex);
  trace->id_ = ++open.last_id;
  open.by_id[trace->id_] = trace;
  return trace;
}

std::shared_ptr<Trace> Trace::of(const DLTensor& traced) {
  OpenTraces& open = open_traces();
  const std::scoped_lock lock(open.mutex);
  const auto found = open.by_id.find(traced.device.device_id);
  if (auto trace = found == open.by_id.end() ? nullptr : found->second.lock()) return trace;
  fail("a tensor belongs to a function that is no longer being traced");
}

Trace::~Trace() {
  const std::scoped_lock lock(open_traces().mutex);
  open_traces().by_id.erase(id_);
}

Tensor Trace::tensor(size_t number) const {
  const Traced& traced = tensors_[number];
  std::vector<int64_t> shape;
  for (const ir::Expr& extent : traced.shape) shape.push_back(sizes_.sample(extent));
  const DLDataType dtype = traced.dtype == "bool"
                               ? runtime::kDLPackBool
                               : runtime::to_dlpack(frontend::storage_type(traced.dtype).value());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle, as on a device.
  return Tensor::borrow({reinterpret_cast<void*>(number + 1),
                         {kDLExtDev, id_},
                         static_cast<int>(shape.size()),
                         dtype,
                         shape.data(),
                         nullptr,
                         0});
}

std::vector<frontend::Dim> Trace::dims_of(size_t number) {
  std::vector<frontend::Dim> dims;
  for (const ir::Expr& extent : tensors_[number].shape) {
    dims.push_back({sizes_.sample(extent), extent->name});
    if (extent->args.empty()) continue;
    if (std::ranges::count(formulas_, extent) == 0) formulas_.push_back(extent);
    dims.back().name =
        fmt::format("derived_size{}", std::ranges::find(formulas_, extent) - formulas_.begin());
  }
  return dims;
}

size_t Trace::adopt(const DLTensor& tensor, const std::shared_ptr<const void>& owner) {
  if (is_traced(tensor)) {
    const size_t number = reinterpret_cast<size_t>(tensor.data) - 1;
    if (tensor.device.device_id == id_ && number < tensors_.size()) return number;
    fail("the tensors of one call belong to different traced functions");
  }
  check_operand("argument", "constant", tensor);
  const bool is_kept = owner && runtime::is_on_host(tensor) && runtime::is_dense(tensor);
  const auto kept = std::make_shared<std::pair<Tensor, std::shared_ptr<const void>>>(
      is_kept ? Tensor::borrow(tensor) : runtime::copy_to_host(tensor, home_of({&tensor, 1}).mover),
      is_kept ? owner : nullptr);
  const DLTensor& value = kept->first;
  // Small ones stay apart, or a model's layers could differ in which of them happen to be equal.
  constexpr int64_t kWorthSharing = 1 << 16;
  for (size_t i = 0; runtime::dense_bytes(value) >= kWorthSharing && i < constants_.size(); ++i) {
    if (has_same_elements(constants_[i], value)) return constant_numbers_[i];
  }
  const frontend::Declaration& declared =
      program_.constants.emplace_back(frontend::parse_declaration(
          fmt::format("constant_{}", constants_.size()), runtime::describe(value)));
  Traced& traced = tensors_.emplace_back(Traced{declared.name, declared.dtype, {}, Role::Constant});
  for (const int64_t size : runtime::shape_of(value)) traced.shape.push_back(ir::index(size));
  constants_.push_back(value);
  owners_.push_back(kept);
  return constant_numbers_.emplace_back(tensors_.size() - 1);
}

const graph::Graph& Trace::graph_of(const frontend::EinsumProgram& part) {
  std::string key = fmt::format("{}|{}", part.text, fmt::join(part.outputs, ","));
  for (const auto* list : {&part.inputs, &part.constants}) {
    key += '|';
    for (const auto& [name, dtype, shape] : *list) {
      key += fmt::format("{} {}", name, dtype);
      for (const auto& [size, label] : shape) key += fmt::format(" {}:{},", label, size);
    }
  }
  const auto known = graphs_.find(key);
  if (known != graphs_.end()) return known->second;
  return graphs_.emplace(std::move(key), frontend::build_graph(part)).first->second;
}

std::string Trace::describe(const Traced& tensor) const {
  std::vector<std::string> dims;
  for (const ir::Expr& extent : tensor.shape) dims.push_back(ir::to_string(extent));
  return fmt::format("{}[{}]", tensor.dtype, fmt::join(dims, ", "));
}

ir::ExprMap Trace::match(const graph::Graph& part, std::span<const size_t> arguments,
                         frontend::Replacements& spellings) const {
  std::vector<graph::Port> ports = part.inputs;
  std::erase_if(ports,
                [](const graph::Port& port) { return static_cast<bool>(port.default_value); });
  if (ports.size() + part.constants.size() != arguments.size()) {
    fail("the kernel takes {} inputs, but got {}", ports.size(),
         arguments.size() - part.constants.size());
  }
  ir::ExprMap sizes;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Traced& given = tensors_[arguments[i]];
    const ir::Exprs& shape = ports[i].buffer->shape;
    bool fits = given.dtype == dtype_of(ports[i]) && given.shape.size() == shape.size();
    for (size_t d = 0; fits && d < shape.size(); ++d) {
      const ir::Expr& extent = given.shape[d];
      if (ir::as_int(shape[d])) {
        fits = shape[d] == extent;
        continue;
      }
      fits = sizes.try_emplace(shape[d], extent).first->second == extent;
      spellings.try_emplace(shape[d]->name, fmt::format("const({}.val({}))", given.name, d));
    }
    if (fits) continue;
    fail("input '{}': expected {}, got {}", ports[i].name,
         describe({"", dtype_of(ports[i]), ir::substitute(shape, sizes)}), describe(given));
  }
  return sizes;
}

std::vector<Tensor> Trace::include(std::string_view callee, const frontend::EinsumProgram& part,
                                   std::span<const size_t> arguments) {
  if (!part.gradients.empty()) fail("a kernel from grad() cannot be traced");
  const graph::Graph& graph = graph_of(part);
  frontend::Replacements spellings;
  ir::ExprMap sizes = match(graph, arguments, spellings);
  for (const graph::Size& size : graph.sizes) {
    // One that no shape gives has its default, since a traced call takes no keywords.
    sizes.try_emplace(size.var, ir::index(size.sample));
    spellings.try_emplace(size.var->name, fmt::format("const({})", size.sample));
  }

  const frontend::Outline outline = frontend::outline(part.text);
  frontend::Replacements names;
  std::map<std::string, size_t> numbers;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t inputs = part.inputs.size();
    const std::string& name = (i < inputs ? part.inputs[i] : part.constants[i - inputs]).name;
    Traced& given = tensors_[arguments[i]];
    names[name] = given.name;
    numbers[name] = arguments[i];
    if (!std::ranges::binary_search(outline.scattered, name)) continue;
    if (given.role == Role::Constant)
      fail("'{}' is updated, so it must be an input of the traced function, not captured", name);
    if (std::ranges::count(arguments, arguments[i]) > 1)
      fail("'{}' is updated, so it cannot also be another argument", name);
    if (given.role == Role::Input) given.role = Role::UpdatedInput;
  }
  ++parts_;
  for (const std::string& name : outline.assigned)
    names[name] = fmt::format("{}_{}_{}", callee, parts_, name);
  program_.text += frontend::renamed(part.text, names, spellings) + "\n";

  arith::Simplifier facts = sizes_.simplifier({});
  std::vector<Tensor> results;
  for (const graph::Port& port : graph.outputs) {
    if (numbers.try_emplace(port.name, tensors_.size()).second) {
      tensors_.push_back({names.at(port.name), dtype_of(port),
                          facts(ir::substitute(port.buffer->shape, sizes)), Role::Result});
    }
    results.push_back(tensor(numbers.at(port.name)));
  }
  return results;
}

frontend::EinsumProgram Trace::finish(std::span<const DLTensor> results,
                                      const std::vector<std::string>& names) {
  if (!names.empty() && names.size() != results.size())
    fail("outputs: {} names are given, but the function has {} results", names.size(),
         results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Traced& result = tensors_[adopt(results[i], nullptr)];
    if (result.role == Role::UpdatedInput) {
      program_.outputs.push_back(result.name);
      continue;
    }
    const std::string& name =
        program_.outputs.emplace_back(names.empty() ? fmt::format("result_{}", i) : names[i]);
    std::string point = axes("I", static_cast<int>(result.shape.size()));
    point.resize(point.size() - std::min<size_t>(point.size(), 2));
    program_.text += fmt::format("{0}[{1}] = {2}[{1}]\n", name, point, result.name);
  }
  if (results.empty()) {
    const auto updated = std::ranges::find(tensors_, Role::UpdatedInput, &Traced::role);
    if (updated == tensors_.end()) fail("the function returns nothing, and updates no input");
    program_.outputs.push_back(updated->name);
  }
  program_.updates_results = true;
  return program_;
}

}  // namespace einforge::ops
