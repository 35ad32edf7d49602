#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "driver/blueprint.h"
#include "driver/identity.h"
#include "driver/native_code.h"
#include "driver/table.h"
#include "runtime/cpu_executable.h"
#include "runtime/dispatch.h"
#include "support/error.h"
#include "support/text.h"

namespace einforge::driver {

namespace {

/// How a variant's part of the explanation starts.
std::string heading(const Blueprint& blueprint, size_t variant) {
  const std::vector<Variant>& variants = blueprint.variants;
  if (variants.size() == 1) return "";
  const bool is_last = variant + 1 == variants.size();
  return fmt::format("{}For {} {} {}:\n", variant > 0 ? "\n" : "",
                     blueprint.graph.sizes[blueprint.size].var->name, is_last ? "above" : "up to",
                     variants[variant - (is_last ? 1 : 0)].most);
}

}  // namespace

Built build_blueprint(Blueprint drawn, std::span<const DLTensor> constants) {
  const auto blueprint = std::make_shared<Blueprint>(std::move(drawn));
  Report report;
  std::vector<runtime::Branch> branches;
  std::map<std::string, std::shared_ptr<const runtime::Constants>> layouts;
  for (Variant& variant : blueprint->variants) {
    const Planned& planned = variant.planned;
    runtime::CpuExecutable::Parts parts;
    parts.dense = compile_module(*blueprint, planned.module, lower::ArgumentLayout::Dense);
    auto& layout =
        layouts[blueprint->variants.size() > 1 ? identity_of(parts.dense.program).constants : ""];
    if (!layout)
      layout = std::make_shared<runtime::Constants>(parts.dense, constants, blueprint->threads);
    variant.constants = layout;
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
    const int64_t scratch = executable->scratch_bytes(samples);
    report.scratch_bytes = std::max(report.scratch_bytes, scratch);
    report.explanation +=
        fmt::format("{}{}\nScratch: {} bytes.\n", heading(*blueprint, branches.size()),
                    trim(planned.explanation), scratch);
    branches.push_back({variant.most, std::move(executable)});
  }
  const bool follows_table = blueprint->hint && is_table(*blueprint->hint);
  report.plan =
      follows_table ? *blueprint->hint : plan::to_json(blueprint->variants[0].planned.plan);
  return {runtime::dispatch_on(blueprint->size, std::move(branches)), std::move(report), blueprint};
}

Built build_for_cpu(const Job& job) {
  return build_blueprint(draw_blueprint(job, machine_for(job)), job.constants);
}

}  // namespace einforge::driver
