#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "support/text.h"

namespace einforge {

/// None unless all of `text` is one decimal number, and a Number can hold it.
template <class Number>
std::optional<Number> exact_number(std::string_view text) {
  Number value{};
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (problem != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Likewise, but white space may surround it.
template <class Number>
std::optional<Number> to_number(std::string_view text) {
  return exact_number<Number>(trim(text));
}

}  // namespace einforge
