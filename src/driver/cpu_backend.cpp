#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "codegen/host.h"
#include "codegen/native.h"
#include "driver/backend.h"
#include "driver/code_cache.h"
#include "driver/pipeline.h"
#include "lower/lower.h"
#include "runtime/cpu_executable.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"

namespace einforge::driver {
namespace {

bool names_a_gpu(std::string_view arch) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"sm_", "compute_", "gfx", "mp_"});
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return arch.starts_with(prefix); });
}

/// The host, held to the best instruction set in EINFORGE_ARCH_LIST that it can run.
Machine choose_machine(int threads) {
  std::vector<std::string> wanted = settings::arch_list();
  std::erase_if(wanted, names_a_gpu);
  if (wanted.empty()) return codegen::detect_machine("", threads);
  try {
    for (const std::string& isa : wanted) codegen::baseline_machine(isa);  // Refuses a slip.
    const std::vector<std::string> runnable = codegen::host_isas();
    const auto best = std::ranges::find_first_of(runnable, wanted);
    return codegen::detect_machine(best != runnable.end() ? *best : wanted.front(), threads);
  } catch (const Error& problem) {
    fail("EINFORGE_ARCH_LIST: {}", problem.what());
  }
}

std::string object_code(const std::vector<ir::Function>& functions, const Machine& machine) {
  const auto root = settings::cache_dir();
  if (!root) return codegen::compile_object(functions, machine);
  const CodeCache cache(*root);
  std::string key;
  {
    const PassTimer timer("look in the cache");
    key = CodeCache::key(functions, machine);
    if (auto object = cache.load(key)) {
      inform("cache: found " + key);
      return std::move(*object);
    }
  }
  std::string object = codegen::compile_object(functions, machine);
  inform("cache: compiled " + key);
  const PassTimer timer("store in the cache");
  cache.store(key, object);
  return object;
}

runtime::NativeProgram compile_module(const ir::Module& module, const Machine& machine,
                                      lower::ArgumentLayout layout) {
  runtime::NativeProgram native{lower::lower(module, machine, layout), {}, {}};
  if (native.program.functions.empty()) return native;
  const auto code =
      std::make_shared<codegen::LoadedObject>(object_code(native.program.functions, machine));
  for (const ir::Function& function : native.program.functions) {
    native.functions.push_back(code->function(function.name));
  }
  native.code = code;
  return native;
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

}  // namespace

Built build_for_cpu(const Job& job) {
  const runtime::Threads threads =
      job.threads ? runtime::Threads{*job.threads, false} : runtime::default_threads();
  const Machine machine = choose_machine(threads.count);
  const Planned planned = plan_graph(job.graph, machine, job.plan);

  runtime::CpuExecutable::Parts parts;
  parts.dense = compile_module(planned.module, machine, lower::ArgumentLayout::Dense);
  parts.build_strided = [module = planned.module, machine] {
    return compile_module(module, machine, lower::ArgumentLayout::Strided);
  };
  parts.folded = folding_of(planned);
  parts.threads = threads;
  std::vector<int64_t> samples;
  for (const graph::Size& size : planned.graph.sizes) {
    parts.sizes.push_back(size.var);
    samples.push_back(size.sample);
  }
  auto executable = std::make_unique<runtime::CpuExecutable>(std::move(parts), job.constants);

  Report report{plan::to_json(planned.plan), planned.explanation,
                executable->scratch_bytes(samples)};
  if (!report.explanation.ends_with('\n')) report.explanation += '\n';
  report.explanation += fmt::format("Scratch: {} bytes.\n", report.scratch_bytes);
  return {std::move(executable), std::move(report)};
}

}  // namespace einforge::driver
