#pragma once

// JSON that comes from outside, and JSON whose strings may not be UTF-8.

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "support/error.h"

namespace einforge {

using Json = nlohmann::json;

/// Refuses what is not JSON, and nesting so deep that copying it would overflow the stack.
Json parse_json(std::string_view text);

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& value);

template <class T>
T json_field(const Json& object, const char* name) {
  const auto found = object.find(name);
  if (found == object.end()) fail("the field '{}' is missing", name);
  try {
    return found->get<T>();
  } catch (const Json::exception&) {
    fail("the field '{}' is of the wrong type, {}", name, found->type_name());
  }
}

/// `otherwise` stands for a field that is missing or null.
template <class T>
T json_field(const Json& object, const char* name, T otherwise) {
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? otherwise : json_field<T>(object, name);
}

}  // namespace einforge
