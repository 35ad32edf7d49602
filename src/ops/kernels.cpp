#include "ops/kernels.h"

#include <fmt/ranges.h>

#include <mutex>
#include <utility>

#include "ops/operands.h"
#include "runtime/view.h"
#include "support/log.h"
#include "support/recent.h"
#include "support/settings.h"
#include "tune/tune.h"

namespace einforge::ops {
namespace {

using Compiled = std::shared_ptr<const driver::Compiled>;

/// Compiling happens outside its lock.
struct Kept {
  static constexpr size_t kCapacity = 512;

  std::mutex mutex;
  Recent<std::shared_ptr<const Kernels>> kernels{kCapacity};
};

Compiled compile(const frontend::EinsumProgram& program, const std::string& home) {
  settings::validate();
  open_log();
  const driver::Backend& backend = driver::find_backend(home);
  const graph::Graph graph = frontend::build_graph(program);
  driver::Job job{graph};
  job.plan = tune::recall(backend, job);
  return driver::compile(backend, job);
}

}  // namespace

std::shared_ptr<const Kernels> kernels_for(
    std::string key, const std::string& backend,
    const std::function<std::vector<frontend::EinsumProgram>()>& make) {
  // Never destroyed: at exit the JIT that holds these kernels' code may be gone first.
  static auto& kept = *new Kept();

  key += '|' + backend + '|' + std::to_string(settings::num_threads().value_or(0));
  for (const std::string& architecture : settings::arch_list()) key += '|' + architecture;
  if (const std::scoped_lock lock(kept.mutex); const auto* found = kept.kernels.find(key))
    return *found;
  auto kernels = std::make_shared<Kernels>();
  for (const frontend::EinsumProgram& program : make())
    kernels->push_back(compile(program, backend));
  const std::scoped_lock lock(kept.mutex);
  return kept.kernels.add(std::move(key), std::move(kernels));
}

Compiled kernel_for(std::string_view key, std::span<const DLTensor> operands,
                    const ProgramMaker& make) {
  std::vector<std::string> types;
  for (const DLTensor& operand : operands) types.push_back(runtime::describe(operand));
  const auto programs = [&] {
    std::vector<frontend::Declaration> inputs;
    for (size_t i = 0; i < types.size(); ++i)
      inputs.push_back(frontend::parse_declaration(fmt::format("operand{}", i), types[i]));
    return std::vector{make(std::move(inputs))};
  };
  return kernels_for(fmt::format("|{}|{}", fmt::join(types, ""), key), home_of(operands).backend,
                     programs)
      ->front();
}

}  // namespace einforge::ops
