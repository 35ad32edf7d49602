#include <algorithm>
#include <utility>

#include "api/kernel_access.h"
#include "api/planning.h"
#include "driver/version.h"
#include "frontend/einsum.h"
#include "frontend/subscripts.h"
#include "ops/kernels.h"
#include "ops/operands.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"
#include "support/suggest.h"

namespace einforge {
namespace {

std::vector<int> positions_of(const std::vector<std::string>& wrt, const aot::Artifact& artifact) {
  const runtime::Signature& signature = artifact.compiled->kernel.signature();
  std::vector<std::string> names;
  std::vector<int> positions;
  for (const runtime::Parameter& input : signature.inputs) {
    if (wrt.empty() && input.type.is_float() && !input.default_value)
      positions.push_back(static_cast<int>(names.size()));
    names.push_back(input.name);
  }
  for (const std::string& name : wrt) {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) {
      positions.push_back(static_cast<int>(found - names.begin()));
    } else if (std::ranges::count(artifact.recipe.program.constants, name,
                                  &frontend::Declaration::name) > 0) {
      fail("wrt: '{}' is a constant; make it an input to take its gradient", name);
    } else {
      fail("wrt: the kernel has no input '{:.80}'{}", name, did_you_mean(name, names));
    }
  }
  return positions;
}

Kernel compile_program(const frontend::EinsumProgram& program, std::span<const DLTensor> values,
                       const driver::Backend& backend, const Options& options) {
  const graph::Graph graph = frontend::build_graph(program);
  driver::Job job{graph, values, std::nullopt, std::nullopt, options.debug};
  job.plan = choose_plan(backend, job, &program, options);
  return KernelAccess::wrap(aot::build(program, backend, job));
}

}  // namespace

Input::Input(std::string name, std::string type) : name(std::move(name)), type(std::move(type)) {}

Input::Input(std::string name, const DLTensor& sample) : name(std::move(name)) {
  runtime::check_shape("input", this->name, sample);
  type = runtime::describe(sample);
}

Kernel compile(std::string_view program, const std::vector<Input>& inputs, const Options& options) {
  const OptionsOnHost on_host(options);
  const frontend::EinsumProgram parts = program_of(program, inputs, on_host);
  settings::validate();
  open_log();
  return compile_program(parts, on_host.constant_values(), driver::find_backend(options.backend),
                         on_host);
}

Kernel grad(const Kernel& kernel, const std::vector<std::string>& wrt, double tune) {
  const aot::Artifact& forward = KernelAccess::artifact(kernel);
  frontend::EinsumProgram program = forward.recipe.program;
  program.gradients.push_back(positions_of(wrt, forward));
  settings::validate();
  open_log();
  return compile_program(program, forward.recipe.constants.tensors(), *forward.backend,
                         {.tune = tune});
}

Kernel load(const std::filesystem::path& path) {
  settings::validate();
  open_log();
  return KernelAccess::wrap(aot::load(path));
}

Tensor einsum(std::string_view subscripts, const std::vector<DLTensor>& operands) {
  for (size_t i = 0; i < operands.size(); ++i)
    ops::check_operand("operand", std::to_string(i), operands[i]);
  const auto compiled = ops::kernel_for(
      "einsum " + std::string(subscripts), operands,
      [&](auto inputs) { return frontend::from_subscripts(subscripts, std::move(inputs)); });
  return std::move(
      compiled->kernel.call(std::vector<Argument>(operands.begin(), operands.end()), {}).front());
}

std::string_view version() { return driver::version(); }

}  // namespace einforge
