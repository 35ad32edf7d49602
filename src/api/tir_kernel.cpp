#include <fmt/format.h>

#include <utility>

#include "api/planning.h"
#include "api/tir_access.h"
#include "driver/function_kernel.h"
#include "lift/to_function.h"
#include "support/log.h"
#include "support/settings.h"

namespace einforge {

struct tir::Kernel::State : driver::FunctionKernel {
  using FunctionKernel::FunctionKernel;
};

tir::Kernel TirAccess::build(const driver::Backend& backend, const driver::FunctionJob& job) {
  return tir::Kernel(std::make_shared<const tir::Kernel::State>(backend, job));
}

const std::vector<bool>& TirAccess::written(const tir::Kernel& kernel) {
  return kernel.state_->written();
}

}  // namespace einforge

namespace einforge::tir {

Kernel::Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

void Kernel::operator()(const std::vector<Argument>& arguments) const { state_->call(arguments); }

std::string Kernel::explain() const { return state_->report().explanation; }

std::optional<std::string> Kernel::plan() const { return state_->report().plan; }

Kernel build(const PrimFunc& function, const BuildOptions& options) {
  settings::validate();
  open_log();
  check_tuning_time(options.tune);
  const driver::Backend& backend = driver::find_backend(options.backend);
  const auto choose = [&](const driver::Job& job) {
    return choose_plan(backend, job, nullptr, {.plan = options.plan, .tune = options.tune});
  };
  Kernel kernel =
      TirAccess::build(backend, {TirAccess::unwrap(function), options.lift, options.sizes, choose});
  if (backend.plans() && !kernel.plan() && (options.plan || options.tune > 0)) {
    warn(fmt::format("{} is not used, since '{}' runs as it is written; explain() says why",
                     options.plan ? "plan" : "tune", function.name()));
  }
  return kernel;
}

PrimFunc from_einsum(std::string_view program, const std::vector<Input>& inputs,
                     const std::vector<std::string>& outputs) {
  const graph::Graph graph =
      frontend::build_graph(program_of(program, inputs, {.outputs = outputs}));
  return TirAccess::wrap(lift::to_function(graph));
}

}  // namespace einforge::tir
