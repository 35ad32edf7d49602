#pragma once

// Every reader of outside input that einforge has, for libFuzzer and for the quick test.

#include <span>
#include <string_view>

namespace einforge::fuzz {

struct Parser {
  std::string_view name;  ///< Of its folder in tests/fuzz/seeds.
  void (*read)(std::string_view bytes);

  /// Whether it took them. Anything but a plain refusal is a bug, and is thrown on.
  [[nodiscard]] bool accepts(std::string_view bytes) const;
};

std::span<const Parser> parsers();

}  // namespace einforge::fuzz
