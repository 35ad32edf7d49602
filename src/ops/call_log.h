#pragma once

// What EINFORGE_LOGLEVEL=1, 3 and 5 say about a call.

#include <span>
#include <string>
#include <string_view>

#include "einforge/ops.h"

namespace einforge::ops {

class CallLog {
 public:
  CallLog(std::string_view callee, int level) : callee_(callee), level_(level) {}

  void add(std::string_view name, const Arg::Value& value);
  /// Writes the arguments. It comes before the kernel, which may crash or change them.
  void start();
  /// The results are in one of the two.
  void finish(std::span<const Tensor> results, std::span<const DLTensor> outputs);

 private:
  std::string callee_;
  int level_;
  std::string lines_;
};

}  // namespace einforge::ops
