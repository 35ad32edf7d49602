#pragma once

// For the bindings. Exported, but not installed and not promised.

#include <memory>
#include <string>
#include <vector>

#include "einforge/einforge.h"

namespace einforge {

/// The steps of compile(TracedFunction, ...).
class EINFORGE_API Tracer {
 public:
  /// The results take the names in Options::outputs, if there are any.
  explicit Tracer(const std::vector<Input>& inputs, Options options = {});
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  [[nodiscard]] std::vector<Tensor> inputs() const;

  /// For each dimension of one of its tensors, the name or formula of its size. Empty where fixed.
  [[nodiscard]] std::vector<std::string> sizes_of(const DLTensor& tensor) const;

  /// Ends the trace. Updates of inputs are part of the kernel, whether or not they are results.
  Kernel compile(const std::vector<DLTensor>& results);

 private:
  struct State;

  [[nodiscard]] State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace einforge
