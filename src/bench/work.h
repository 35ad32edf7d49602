#pragma once

// How much arithmetic and traffic stages need. Their times are judged against this.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "einforge/tensor.h"
#include "graph/graph.h"

namespace einforge::bench {

/// The kind of instruction that arithmetic is done with.
struct Unit {
  ir::Type type = ir::kFloat32;
  std::optional<int> dot;  ///< A position in ir::dot_instructions().

  /// "float32", or the dot instruction's name.
  [[nodiscard]] std::string name() const;
};

struct Work {
  /// Each operation on values counts as 1, for each point of the axes that it depends on.
  double flops = 0;
  /// Each element that comes from outside the stages, or is needed outside, counts once.
  double bytes = 0;
  double written_bytes = 0;  ///< Of `bytes`.
  Unit unit;                 ///< That of most of the flops.
};

/// At the sample sizes. `values` has the inputs and constants that the ends of ranges load.
Work count_work(const graph::Graph& graph, const std::vector<const graph::Stage*>& stages,
                const std::map<std::string, DLTensor>& values);

/// For one call, and so without the stages that need only constants.
Work count_work(const graph::Graph& graph, const std::map<std::string, DLTensor>& values);

}  // namespace einforge::bench
