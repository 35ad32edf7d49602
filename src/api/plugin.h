#pragma once

// What a framework's plugin needs beyond the public API. Exported, but not installed or promised.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "einforge/einforge.h"
#include "frontend/einsum.h"
#include "frontend/interface.h"
#include "runtime/signature.h"

namespace einforge {

struct EINFORGE_API Plugin {
  struct Request {
    std::string text;
    std::vector<Input> inputs;
    Options options;
    std::vector<std::vector<int>> gradients;
    int64_t trials = 0;           ///< If not 0, bounds the search as Options::tune does.
    bool trusts_records = false;  ///< Whether a record stands in for a search.
    bool is_generated = false;    ///< It may then scatter into its own results.
  };

  static std::pair<frontend::Interface, frontend::Outline> outline(std::string_view text);
  /// Checks the program, but plans nothing.
  static runtime::Signature describe(const Request& request);
  /// For each output, the position of the first that is seen to have the same values.
  static std::vector<int64_t> twins(const Request& request);
  /// It keeps no copy of its constants as they were given, and so cannot be saved.
  static Kernel compile(const Request& request);
  /// The same plan, with other constants of the same types.
  static Kernel with_constants(const Kernel& kernel, std::span<const DLTensor> values);
  /// Whether the data can make a run fail.
  static bool has_checks(const Kernel& kernel);
  /// A function that gives a digest of a few elements of each tensor, as they then are. The
  /// tensors must be on the host, and their memory must outlast its calls.
  static std::function<std::vector<uint64_t>()> watch(std::span<const DLTensor> tensors);
};

}  // namespace einforge
