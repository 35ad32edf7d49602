#include <utility>

#include "api/kernel_access.h"
#include "driver/source.h"

namespace einforge {

struct Kernel::State {
  std::shared_ptr<const driver::Compiled> compiled;
};

Kernel::Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

std::vector<Tensor> Kernel::operator()(const std::vector<Argument>& inputs,
                                       const std::vector<Keyword>& keywords) const {
  return state_->compiled->kernel.call(inputs, keywords);
}

void Kernel::run(const std::vector<Argument>& inputs, const std::vector<DLTensor>& outputs,
                 const std::vector<Keyword>& keywords) const {
  state_->compiled->kernel.call_into(inputs, outputs, keywords);
}

std::optional<std::string> Kernel::plan() const { return state_->compiled->report.plan; }

std::string Kernel::explain() const { return state_->compiled->report.explanation; }

std::optional<std::string> Kernel::source() const {
  const auto& blueprint = state_->compiled->blueprint;
  return blueprint ? std::optional(driver::print_source(*blueprint)) : std::nullopt;
}

Kernel KernelAccess::wrap(std::shared_ptr<const driver::Compiled> compiled) {
  return Kernel(std::make_shared<const Kernel::State>(Kernel::State{std::move(compiled)}));
}

const driver::Compiled& KernelAccess::compiled(const Kernel& kernel) {
  return *kernel.state_->compiled;
}

}  // namespace einforge
