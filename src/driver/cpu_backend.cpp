#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "driver/blueprint.h"
#include "driver/identity.h"
#include "driver/native_code.h"
#include "driver/variants.h"
#include "runtime/cpu_executable.h"
#include "runtime/stranded.h"

namespace einforge::driver {

Built build_on_cpu(const std::shared_ptr<Blueprint>& blueprint, std::span<const DLTensor> constants,
                   std::span<const std::shared_ptr<const void>> owners) {
  std::map<std::string, std::shared_ptr<const runtime::Constants>> layouts;
  return build_variants(blueprint, [&](Variant& variant) {
    const Planned& planned = variant.planned;
    runtime::CpuExecutable::Parts parts;
    parts.dense = compile_module(*blueprint, planned.module, lower::ArgumentLayout::Dense);
    auto& layout =
        layouts[blueprint->variants.size() > 1 ? identity_of(parts.dense.program).constants : ""];
    if (!layout)
      layout =
          std::make_shared<runtime::Constants>(parts.dense, constants, blueprint->threads, owners);
    variant.constants = layout;
    parts.constants = variant.constants;
    parts.build_strided = [blueprint, &planned] {
      return compile_module(*blueprint, planned.module, lower::ArgumentLayout::Strided);
    };
    parts.folded = folding_of(planned);
    parts.threads = blueprint->threads;
    parts.sizes = size_variables(planned.graph);
    auto executable = std::make_unique<runtime::CpuExecutable>(std::move(parts));
    const int64_t scratch = executable->scratch_bytes(sample_sizes(planned.graph));
    return BuiltVariant{std::move(executable), scratch};
  });
}

Built build_for_cpu(const Job& job) {
  Blueprint blueprint = draw_blueprint(job, machine_for(job));
  const auto absence = absence_of(blueprint.machine);
  if (!absence)
    return build_on_cpu(std::make_shared<Blueprint>(std::move(blueprint)), job.constants,
                        job.owners);
  return build_variants(std::make_shared<Blueprint>(std::move(blueprint)),
                        [&](const Variant& /*variant*/) {
                          return BuiltVariant{std::make_unique<runtime::Stranded>(*absence)};
                        });
}

}  // namespace einforge::driver
