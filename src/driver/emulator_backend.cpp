#include <algorithm>
#include <memory>
#include <vector>

#include "arith/evaluate.h"
#include "driver/variants.h"
#include "einforge/profile.h"
#include "interpreter/loops/module.h"
#include "ir/threads.h"
#include "lower/linking.h"
#include "runtime/memory.h"
#include "runtime/view.h"

namespace einforge::driver {
namespace {

class Emulated final : public runtime::Executable {
 public:
  Emulated(const Blueprint& blueprint, const Planned& planned, std::span<const DLTensor> constants)
      : interpreter_(planned.module, planned.graph.inputs.size(), size_variables(planned.graph),
                     blueprint.machine.gpu ? blueprint.machine.gpu->warp_size : ir::kWarpSize,
                     blueprint.graph.callees) {
    for (const ir::Buffer& constant : planned.module.constants) {
      addresses_.push_back(
          constants_.emplace_back(ir::as_int(lower::bytes_of(constant)).value()).data());
    }
    for (size_t i = 0; i < constants.size(); ++i) {
      DLTensor copy = constants[i];
      copy.data = addresses_[i];
      copy.strides = nullptr;
      copy.byte_offset = 0;
      runtime::copy_elements(constants[i], copy);
    }
    interpreter_.prepare(addresses_);
  }

  [[nodiscard]] bool takes_strides(size_t /*argument*/, const DLTensor& /*tensor*/) const override {
    return false;
  }

  void run(std::span<const DLTensor> tensors, std::span<const int64_t> sizes) const override {
    std::vector<void*> arguments;
    for (const DLTensor& tensor : tensors) arguments.push_back(runtime::address(tensor));
    interpreter_.run(arguments, addresses_, sizes);
  }

 private:
  interpreter::ModuleInterpreter interpreter_;
  std::vector<runtime::Memory> constants_;
  std::vector<void*> addresses_;
};

/// Of the tensors between launches. The emulator gives each its own, to find stale reads.
int64_t scratch_bytes(const Planned& planned) {
  const ir::Module& module = planned.module;
  const std::vector<int64_t> samples = sample_sizes(planned.graph);
  arith::Evaluator value_of(size_variables(planned.graph), samples);
  int64_t total = 0;
  for (const ir::Buffer& buffer : ir::buffers_of(module.run)) {
    if (buffer->scope == ir::Scope::Global && buffer->memory == "global" &&
        std::ranges::count(module.arguments, buffer) == 0 &&
        std::ranges::count(module.constants, buffer) == 0) {
      total += value_of(lower::bytes_of(buffer)).value_or(0);
    }
  }
  return total;
}

}  // namespace

Built emulate_blueprint(Blueprint drawn, std::span<const DLTensor> constants) {
  const auto blueprint = std::make_shared<Blueprint>(std::move(drawn));
  Built built = build_variants(blueprint, [&](const Variant& variant) {
    return BuiltVariant{std::make_unique<Emulated>(*blueprint, variant.planned, constants),
                        scratch_bytes(variant.planned)};
  });
  // Nothing was lowered, so there is no source to print and no launch to time.
  built.blueprint = nullptr;
  return built;
}

Built build_for_emulator(const Job& job) {
  return emulate_blueprint(draw_blueprint(job, machine_for(job)), job.constants);
}

}  // namespace einforge::driver
