#include <memory>
#include <vector>

#include "driver/backend.h"
#include "interpreter/reference.h"
#include "runtime/view.h"

namespace einforge::driver {
namespace {

class Interpreted final : public runtime::Executable {
 public:
  explicit Interpreted(const Job& job) : graph_(job.graph) {
    for (const DLTensor& constant : job.constants) {
      runtime::copy_elements(constant,
                             constants_.emplace_back(constant.dtype, runtime::shape_of(constant)));
    }
  }

  [[nodiscard]] bool takes_strides(size_t /*argument*/, const DLTensor& /*tensor*/) const override {
    return false;
  }

  void run(std::span<const DLTensor> tensors, std::span<const int64_t> sizes) const override {
    interpreter::Arguments arguments;
    for (size_t i = 0; i < tensors.size(); ++i) {
      auto& list = i < graph_.inputs.size() ? arguments.inputs : arguments.outputs;
      list.push_back(runtime::address(tensors[i]));
    }
    for (const Tensor& constant : constants_) arguments.constants.push_back(constant.data<void>());
    arguments.sizes.assign(sizes.begin(), sizes.end());
    interpreter::run_reference(graph_, arguments);
  }

 private:
  graph::Graph graph_;
  std::vector<Tensor> constants_;
};

}  // namespace

Built build_for_interpreter(const Job& job) {
  interpreter::check_runnable(job.graph);
  Report report;
  report.explanation =
      "The reference evaluator runs these stages as written, with nothing fused or tiled:\n" +
      graph::to_string(job.graph);
  return {std::make_unique<Interpreted>(job), report};
}

}  // namespace einforge::driver
