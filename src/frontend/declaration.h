#pragma once

// How a caller describes the tensors that a program is given.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace einforge::frontend {

struct Dim {
  int64_t size = 0;  ///< For a named size, its sample.
  std::string name;  ///< Empty for a fixed size.

  friend bool operator==(const Dim&, const Dim&) = default;
};

struct Declaration {
  std::string name;
  std::string dtype;  ///< "float32", "bool", "pair@64".
  std::vector<Dim> shape;
};

/// "24" or "rows:48".
Dim parse_dim(std::string_view text);

/// `text` is the short form, "float32[rows:48, 24]".
Declaration parse_declaration(std::string name, std::string_view text);

/// How elements of a dtype are stored: "bool" as int8, and "pair@64" as opaque bits.
std::optional<ir::Type> storage_type(std::string_view dtype);

/// The sentence that refuses a dtype for which there is no storage_type().
std::string unknown_dtype_message(std::string_view dtype);

}  // namespace einforge::frontend
