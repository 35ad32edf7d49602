#include "api/planning.h"

#include <unistd.h>

#include <cmath>

#include "driver/table.h"
#include "einforge/device.h"
#include "runtime/binding.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/log.h"
#include "tune/tune.h"

namespace einforge {

OptionsOnHost::OptionsOnHost(Options given) : Options(std::move(given)) {
  for (auto* tensors : {&constants, &samples}) {
    for (auto& [name, value] : *tensors) {
      if (!runtime::is_on_host(value)) value = copies_.emplace_back(to_host(value));
    }
  }
}

std::vector<DLTensor> OptionsOnHost::constant_values() const {
  std::vector<DLTensor> values;
  for (const Constant& constant : constants) values.push_back(constant.value);
  return values;
}

frontend::EinsumProgram program_of(std::string_view text, const std::vector<Input>& inputs,
                                   const Options& options) {
  frontend::EinsumProgram parts{std::string(text), {}, {}, options.outputs};
  parts.debug = options.debug;
  for (const Input& input : inputs) {
    parts.inputs.push_back(frontend::parse_declaration(input.name, input.type));
  }
  for (const auto& [name, value] : options.constants) {
    runtime::check_tensor("constant", name, value);
    parts.constants.push_back(frontend::parse_declaration(name, runtime::describe(value)));
  }
  return parts;
}

void check_tuning_time(double seconds) {
  if (!(seconds >= 0) || std::isinf(seconds)) {
    fail("tune: expected a number of seconds, 0 or more, got {}", seconds);
  }
}

std::optional<std::string> choose_plan(const driver::Backend& backend, const driver::Job& job,
                                       const frontend::EinsumProgram* program,
                                       const Options& options, int64_t trials) {
  check_tuning_time(options.tune);
  if (options.plan) {
    if (options.tune > 0) warn("tune is not used, since a plan is given");
    return driver::read_hint(*options.plan);
  }
  if ((options.tune == 0 && trials == 0) || !backend.plans()) return tune::recall(backend, job);
  tune::Settings settings{.shows_bar = isatty(STDERR_FILENO) != 0, .program = program};
  if (options.tune > 0) settings.seconds = options.tune;
  if (trials > 0) settings.trials = trials;
  for (const auto& [name, value] : options.samples) settings.samples.emplace(name, value);
  return tune::search(backend, job, settings).plan;
}

}  // namespace einforge
