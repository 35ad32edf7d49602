#pragma once

// What a kernel takes and gives, as its caller sees it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/expr.h"

namespace einforge::runtime {

struct Parameter {
  std::string name;
  ir::Type type;
  std::string dtype;  ///< As declared: "float32", "bool", "pair@64".
  /// Of named sizes. An input's dimensions are each a constant or a named size.
  ir::Exprs shape;
  ir::Expr default_value;  ///< A constant, for an input that is passed by keyword.
  bool updated = false;    ///< Whether a scatter writes to this input.
  /// For an output that is an updated input, that input's position.
  std::optional<size_t> updated_input;
};

struct Requirement {
  ir::Expr holds;
  std::string message;
};

struct Signature {
  ir::Exprs sizes;                     ///< The variables of the named sizes.
  std::vector<int64_t> default_sizes;  ///< For those that neither a shape nor a keyword gives.
  std::vector<Parameter> inputs;       ///< Those with a default come last.
  std::vector<Parameter> outputs;
  std::vector<Requirement> requirements;

  /// How many inputs are passed by position.
  [[nodiscard]] size_t positional() const {
    size_t count = inputs.size();
    while (count > 0 && inputs[count - 1].default_value) --count;
    return count;
  }
};

}  // namespace einforge::runtime
