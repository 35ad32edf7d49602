#include "api/plugin.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>

#include "api/kernel_access.h"
#include "api/planning.h"
#include "driver/blueprint.h"
#include "graph/copies.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"
#include "tune/tune.h"

namespace einforge {
namespace {

frontend::EinsumProgram parts_of(const Plugin::Request& request, const Options& options) {
  frontend::EinsumProgram program = program_of(request.text, request.inputs, options);
  program.gradients = request.gradients;
  program.updates_results = request.is_generated;
  return program;
}

}  // namespace

std::pair<frontend::Interface, frontend::Outline> Plugin::outline(std::string_view text) {
  return {frontend::interface_of(text), frontend::outline(text)};
}

runtime::Signature Plugin::describe(const Request& request) {
  const WarningCollector left_to_compile;
  return driver::signature_of(frontend::build_graph(parts_of(request, request.options)));
}

std::vector<int64_t> Plugin::twins(const Request& request) {
  const WarningCollector left_to_compile;
  const graph::Graph graph = frontend::build_graph(parts_of(request, request.options));
  const auto position = [&](const ir::Buffer& buffer) {
    return std::ranges::find(graph.outputs, buffer, &graph::Port::buffer) - graph.outputs.begin();
  };
  std::vector<int64_t> firsts(graph.outputs.size());
  std::iota(firsts.begin(), firsts.end(), 0);
  for (const graph::Stage& stage : graph.stages) {
    const int64_t own = position(stage.outputs[0]);
    if (own < std::ssize(firsts)) firsts[own] = std::min(own, position(graph::copied_by(stage)));
  }
  return firsts;
}

Kernel Plugin::compile(const Request& request) {
  settings::validate();
  open_log();
  const OptionsOnHost options(request.options);
  const driver::Backend& backend = driver::find_backend(options.backend);
  const frontend::EinsumProgram program = parts_of(request, options);
  const graph::Graph graph = frontend::build_graph(program);
  const std::vector<DLTensor> values = options.constant_values();
  driver::Job job{graph, values};
  job.plan = request.trusts_records && tune::has_records(backend, job)
                 ? tune::recall(backend, job)
                 : choose_plan(backend, job, &program, options, request.trials);
  return KernelAccess::wrap({driver::compile(backend, job)});
}

Kernel Plugin::with_constants(const Kernel& kernel, std::span<const DLTensor> values) {
  const driver::Compiled& compiled = KernelAccess::compiled(kernel);
  const std::vector<graph::Port>& ports = compiled.blueprint->graph.constants;
  ensure(values.size() == ports.size(), "each constant has a new value");
  for (size_t i = 0; i < ports.size(); ++i) {
    const ir::Buffer& buffer = ports[i].buffer;
    const auto shape = runtime::shape_of(values[i]);
    if (!runtime::is_on_host(values[i]) || values[i].dtype.bits != buffer->type.bits ||
        !std::ranges::equal(shape, buffer->shape, {}, {}, [](auto& e) { return e->integer; })) {
      fail("constant '{}' has changed its type, to {}", ports[i].name,
           runtime::describe(values[i]));
    }
  }
  return KernelAccess::wrap({std::make_shared<const driver::Compiled>(
      compiled.kernel.signature(), driver::build_blueprint(*compiled.blueprint, values))});
}

bool Plugin::has_checks(const Kernel& kernel) {
  return std::ranges::any_of(
      KernelAccess::compiled(kernel).blueprint->graph.stages, [](const graph::Stage& stage) {
        return std::ranges::any_of(stage.exprs(), [](const ir::Expr& e) { return e->has_check; });
      });
}

std::function<std::vector<uint64_t>()> Plugin::watch(std::span<const DLTensor> tensors) {
  constexpr size_t kSamples = 4;
  std::vector<std::span<const std::byte>> elements;
  for (const DLTensor& tensor : tensors) {
    const int64_t count = runtime::element_count(tensor);
    const size_t bytes = std::min<size_t>(tensor.dtype.bits / 8, sizeof(uint64_t));
    ensure(count > 0 && runtime::is_on_host(tensor), "a watched tensor has elements on the host");
    for (int64_t k = 0; k < int64_t{kSamples}; ++k) {
      int64_t rest = (count - 1) * k / int64_t{kSamples - 1};
      int64_t offset = tensor.strides == nullptr ? rest : 0;
      for (int d = tensor.ndim; d-- > 0 && tensor.strides != nullptr; rest /= tensor.shape[d]) {
        offset += rest % tensor.shape[d] * tensor.strides[d];
      }
      elements.emplace_back(runtime::address(tensor) + (offset * static_cast<int64_t>(bytes)),
                            bytes);
    }
  }
  return [elements] {
    constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
    // None is in a cache, so all the misses had better overlap.
    for (const auto& element : elements) __builtin_prefetch(element.data());
    std::vector<uint64_t> digests(elements.size() / kSamples);
    for (size_t i = 0; i < elements.size(); ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, elements[i].data(), elements[i].size());
      digests[i / kSamples] = (digests[i / kSamples] + bits) * kOdd;
    }
    return digests;
  };
}

}  // namespace einforge
