#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>
#include <utility>

#include "api/kernel_access.h"
#include "driver/table.h"
#include "driver/version.h"
#include "frontend/einsum.h"
#include "frontend/subscripts.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"
#include "tune/tune.h"

namespace einforge {
namespace {

std::optional<std::string> choose_plan(const driver::Backend& backend, const driver::Job& job,
                                       const Options& options) {
  if (!(options.tune >= 0) || std::isinf(options.tune)) {
    fail("tune: expected a number of seconds, 0 or more, got {}", options.tune);
  }
  if (options.plan) {
    if (options.tune > 0) warn("tune is not used, since a plan is given");
    return driver::read_hint(*options.plan);
  }
  if (options.tune == 0 || !backend.plans()) return tune::recall(backend, job);
  tune::Settings settings{.seconds = options.tune, .shows_bar = isatty(STDERR_FILENO) != 0};
  for (const auto& [name, value] : options.samples) settings.samples.emplace(name, value);
  return tune::search(backend, job, settings).plan;
}

Kernel compile_program(const frontend::EinsumProgram& program, const Options& options) {
  settings::validate();
  open_log();
  const driver::Backend& backend = driver::find_backend(options.backend);
  const graph::Graph graph = frontend::build_graph(program);
  std::vector<DLTensor> values;
  for (const Constant& constant : options.constants) values.push_back(constant.value);
  driver::Job job{graph, values, std::nullopt, std::nullopt, options.debug};
  job.plan = choose_plan(backend, job, options);
  return KernelAccess::wrap(aot::build(program, backend, job));
}

/// The kernels that einsum used last. Compiling happens outside its lock.
class RecentKernels {
 public:
  std::optional<Kernel> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found);
    return found->second;
  }

  void add(std::string key, Kernel kernel) {
    const std::scoped_lock lock(mutex_);
    entries_.emplace_front(std::move(key), std::move(kernel));
    if (entries_.size() > kCapacity) entries_.pop_back();
  }

 private:
  using Entry = std::pair<std::string, Kernel>;
  static constexpr size_t kCapacity = 128;

  std::mutex mutex_;
  std::list<Entry> entries_;  ///< Latest first.
};

}  // namespace

Input::Input(std::string name, std::string type) : name(std::move(name)), type(std::move(type)) {}

Input::Input(std::string name, const DLTensor& sample) : name(std::move(name)) {
  runtime::check_shape("input", this->name, sample);
  type = runtime::describe(sample);
}

Kernel compile(std::string_view program, const std::vector<Input>& inputs, const Options& options) {
  frontend::EinsumProgram parts{std::string(program), {}, {}, options.outputs};
  parts.debug = options.debug;
  for (const Input& input : inputs) {
    parts.inputs.push_back(frontend::parse_declaration(input.name, input.type));
  }
  for (const auto& [name, value] : options.constants) {
    runtime::check_tensor("constant", name, value);
    parts.constants.push_back(frontend::parse_declaration(name, runtime::describe(value)));
  }
  return compile_program(parts, options);
}

Kernel load(const std::filesystem::path& path) {
  settings::validate();
  open_log();
  return KernelAccess::wrap(aot::load(path));
}

Tensor einsum(std::string_view subscripts, const std::vector<DLTensor>& operands) {
  // Never destroyed: at exit the JIT that holds these kernels' code may be gone first.
  static auto& recent = *new RecentKernels();

  std::vector<std::string> types;
  for (const DLTensor& operand : operands) {
    runtime::check_tensor("operand", std::to_string(types.size()), operand);
    types.push_back(runtime::describe(operand));
  }
  std::string key =
      fmt::format("{}|{}|{}|{}", fmt::join(types, ""), fmt::join(settings::arch_list(), ","),
                  settings::num_threads().value_or(0), subscripts);
  std::optional<Kernel> kernel = recent.find(key);
  if (!kernel) {
    std::vector<frontend::Declaration> declarations;
    for (size_t i = 0; i < types.size(); ++i) {
      declarations.push_back(frontend::parse_declaration(fmt::format("operand{}", i), types[i]));
    }
    kernel = compile_program(frontend::from_subscripts(subscripts, std::move(declarations)), {});
    recent.add(std::move(key), *kernel);
  }
  return std::move((*kernel)({operands.begin(), operands.end()}).front());
}

std::string_view version() { return driver::version(); }

}  // namespace einforge
