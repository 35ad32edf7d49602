#include "driver/blueprint.h"

#include <algorithm>
#include <array>

#include "codegen/host.h"
#include "support/error.h"
#include "support/settings.h"

namespace einforge::driver {
namespace {

bool names_a_gpu(std::string_view arch) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"sm_", "compute_", "gfx", "mp_"});
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return arch.starts_with(prefix); });
}

}  // namespace

std::vector<std::string> cpu_architectures() {
  std::vector<std::string> wanted = settings::arch_list();
  std::erase_if(wanted, names_a_gpu);
  try {
    for (const std::string& isa : wanted) codegen::baseline_machine(isa);
  } catch (const Error& problem) {
    fail("EINFORGE_ARCH_LIST: {}", problem.what());
  }
  return wanted;
}

runtime::Threads threads_for(const Job& job) {
  return job.threads ? runtime::Threads{*job.threads, false} : runtime::default_threads();
}

Machine machine_for(const Job& job) {
  const int threads = threads_for(job).count;
  const std::vector<std::string> wanted = cpu_architectures();
  if (wanted.empty()) return codegen::detect_machine("", threads);
  const std::vector<std::string> runnable = codegen::host_isas();
  const auto best = std::ranges::find_first_of(runnable, wanted);
  try {
    return codegen::detect_machine(best != runnable.end() ? *best : wanted.front(), threads);
  } catch (const Error& problem) {
    fail("EINFORGE_ARCH_LIST: {}", problem.what());
  }
}

Blueprint draw_blueprint(const Job& job, const Machine& machine) {
  Blueprint blueprint{job.graph, machine, threads_for(job), job.debug, job.plan};
  blueprint.architectures = cpu_architectures();
  blueprint.variants.push_back({.planned = plan_graph(job.graph, machine, job.plan)});
  return blueprint;
}

std::vector<std::vector<int>> folding_of(const Planned& planned) {
  std::vector<std::vector<int>> folded;
  for (const auto* ports : {&planned.graph.inputs, &planned.graph.outputs}) {
    for (const graph::Port& port : *ports) {
      const bool is_passed = planned.module.arguments[folded.size()] != nullptr;
      const std::vector<int> one_each(port.buffer->shape.size(), 1);
      folded.push_back(port.folded.empty() ? one_each : port.folded);
      if (!is_passed) folded.back().clear();
    }
  }
  return folded;
}

}  // namespace einforge::driver
