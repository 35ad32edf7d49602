#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "driver/blueprint.h"
#include "driver/native_code.h"
#include "runtime/cpu_executable.h"
#include "runtime/dispatch.h"
#include "support/error.h"

namespace einforge::driver {

Built build_blueprint(Blueprint drawn, std::span<const DLTensor> constants) {
  const auto blueprint = std::make_shared<Blueprint>(std::move(drawn));
  Report report;
  std::vector<runtime::Branch> branches;
  for (Variant& variant : blueprint->variants) {
    const Planned& planned = variant.planned;
    runtime::CpuExecutable::Parts parts;
    parts.dense = compile_module(*blueprint, planned.module, lower::ArgumentLayout::Dense);
    variant.constants =
        std::make_shared<runtime::Constants>(parts.dense, constants, blueprint->threads);
    parts.constants = variant.constants;
    parts.build_strided = [blueprint, &planned] {
      return compile_module(*blueprint, planned.module, lower::ArgumentLayout::Strided);
    };
    parts.folded = folding_of(planned);
    parts.threads = blueprint->threads;
    std::vector<int64_t> samples;
    for (const graph::Size& size : planned.graph.sizes) {
      parts.sizes.push_back(size.var);
      samples.push_back(size.sample);
    }
    auto executable = std::make_unique<runtime::CpuExecutable>(std::move(parts));
    report = {plan::to_json(planned.plan), planned.explanation, executable->scratch_bytes(samples)};
    if (!report.explanation.ends_with('\n')) report.explanation += '\n';
    report.explanation += fmt::format("Scratch: {} bytes.\n", report.scratch_bytes);
    branches.push_back({variant.most, std::move(executable)});
  }
  return {runtime::dispatch_on(blueprint->size, std::move(branches)), std::move(report), blueprint};
}

Built build_for_cpu(const Job& job) {
  return build_blueprint(draw_blueprint(job, machine_for(job)), job.constants);
}

}  // namespace einforge::driver
