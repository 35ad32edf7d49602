#include <utility>

#include "aot/save.h"
#include "api/kernel_access.h"
#include "driver/source.h"
#include "support/log.h"
#include "support/settings.h"
#include "support/text.h"

namespace einforge {

struct Kernel::State : aot::Artifact {};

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

void Kernel::save(const std::filesystem::path& path) const {
  settings::validate();
  open_log();
  aot::save(state_->recipe, path);
}

Kernel KernelAccess::wrap(aot::Artifact artifact) {
  return Kernel(std::make_shared<const Kernel::State>(Kernel::State{std::move(artifact)}));
}

const driver::Compiled& KernelAccess::compiled(const Kernel& kernel) {
  return *kernel.state_->compiled;
}

const aot::Artifact& KernelAccess::artifact(const Kernel& kernel) { return *kernel.state_; }

std::string as_utf8(std::string_view message) { return decode_text(message); }

}  // namespace einforge
