#pragma once

// One kernel from the variants of a Blueprint, whatever runs them.

#include <functional>
#include <memory>

#include "driver/blueprint.h"

namespace einforge::driver {

struct BuiltVariant {
  std::unique_ptr<const runtime::Executable> executable;
  int64_t scratch_bytes = 0;  ///< At the variant's sample sizes.
};

/// Builds each variant in turn, and gives the kernel that chooses among them, with its report.
Built build_variants(const std::shared_ptr<Blueprint>& blueprint,
                     const std::function<BuiltVariant(Variant&)>& build);

/// The two halves of build_blueprint(). Variants that prepare alike share their constants.
Built build_on_cpu(const std::shared_ptr<Blueprint>& blueprint, std::span<const DLTensor> constants,
                   std::span<const std::shared_ptr<const void>> owners = {});
Built build_on_device(const std::shared_ptr<Blueprint>& blueprint,
                      std::span<const DLTensor> constants);

/// The variables of the named sizes, and their samples.
ir::Exprs size_variables(const graph::Graph& graph);
std::vector<int64_t> sample_sizes(const graph::Graph& graph);

}  // namespace einforge::driver
