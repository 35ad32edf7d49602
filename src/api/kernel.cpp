#include <algorithm>
#include <utility>

#include "aot/save.h"
#include "api/kernel_access.h"
#include "driver/source.h"
#include "ops/call_log.h"
#include "ops/trace.h"
#include "runtime/dtype.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"
#include "support/text.h"

namespace einforge {

namespace {

const DLTensor* first_traced(const std::vector<Argument>& inputs) {
  for (const Argument& input : inputs) {
    const auto* tensor = std::get_if<DLTensor>(&input);
    if (tensor != nullptr && ops::is_traced(*tensor)) return tensor;
  }
  return nullptr;
}

std::vector<Tensor> record(ops::Trace& trace, const std::shared_ptr<const aot::Artifact>& callee,
                           const std::vector<Argument>& inputs) {
  const std::vector<runtime::Parameter>& parameters = callee->compiled->kernel.signature().inputs;
  std::vector<size_t> arguments;
  for (const Argument& input : inputs) {
    if (const auto* tensor = std::get_if<DLTensor>(&input)) {
      arguments.push_back(trace.adopt(*tensor, nullptr));
      continue;
    }
    const size_t position = arguments.size();
    const ir::Type type = position < parameters.size() ? parameters[position].type : ir::kFloat64;
    const auto* whole = std::get_if<int64_t>(&input);
    if (!type.is_float() && (whole == nullptr || ir::wrap_to(type, *whole) != *whole))
      fail("input '{}': expected {}, got another number", parameters[position].name,
           to_string(type));
    const Tensor scalar(runtime::to_dlpack(type), {});
    whole != nullptr ? runtime::store_integer(type, scalar.data<void>(), *whole)
                     : runtime::store_real(type, scalar.data<void>(), std::get<double>(input));
    arguments.push_back(trace.adopt(scalar, nullptr));
  }
  for (const DLTensor& constant : callee->recipe.constants.tensors())
    arguments.push_back(trace.adopt(constant, callee));
  return trace.include("kernel", callee->recipe.program, arguments);
}

ops::CallLog start_log(const runtime::Signature& signature, int level,
                       const std::vector<Argument>& inputs, const std::vector<Keyword>& keywords) {
  ops::CallLog log("the kernel of " + signature.outputs.back().name, level);
  const auto add = [&](std::string_view name, const Argument& argument) {
    std::visit([&](const auto& value) { log.add(name, value); }, argument);
  };
  for (size_t i = 0; i < std::min(inputs.size(), signature.inputs.size()); ++i)
    add(signature.inputs[i].name, inputs[i]);
  for (const auto& [name, value] : keywords) add(name, value);
  log.start();
  return log;
}

}  // namespace

struct Kernel::State : aot::Artifact {
  int log_level = settings::call_log_level();  ///< Read once, so that calls pay nothing for it.
};

Kernel::Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

std::vector<Tensor> Kernel::operator()(const std::vector<Argument>& inputs,
                                       const std::vector<Keyword>& keywords) const {
  const runtime::Kernel& kernel = state_->compiled->kernel;
  if (const DLTensor* traced = first_traced(inputs)) {
    if (!keywords.empty()) fail("a traced call takes no keywords, but got '{}'", keywords[0].name);
    return record(*ops::Trace::of(*traced), state_, inputs);
  }
  if (state_->log_level == 0) return kernel.call(inputs, keywords);
  ops::CallLog log = start_log(kernel.signature(), state_->log_level, inputs, keywords);
  std::vector<Tensor> results = kernel.call(inputs, keywords);
  log.finish(results, {});
  return results;
}

void Kernel::run(const std::vector<Argument>& inputs, const std::vector<DLTensor>& outputs,
                 const std::vector<Keyword>& keywords) const {
  const runtime::Kernel& kernel = state_->compiled->kernel;
  if (first_traced(inputs) != nullptr) fail("a traced call takes no outputs to write to");
  if (state_->log_level == 0) return kernel.call_into(inputs, outputs, keywords);
  ops::CallLog log = start_log(kernel.signature(), state_->log_level, inputs, keywords);
  kernel.call_into(inputs, outputs, keywords);
  log.finish({}, outputs);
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
