#pragma once

// Python's numbers, for arithmetic between literals. What Python refuses is a Mistake.

#include <cstdint>
#include <string>
#include <string_view>

namespace einforge::frontend {

/// Wide enough for every int64 and uint64. Arithmetic refuses results beyond 2^120.
__extension__ using WideInt = __int128;

struct Number {
  bool is_real = false;
  WideInt integer = 0;
  double real = 0;

  static Number whole(WideInt value) { return {.integer = value}; }
  static Number fraction(double value) { return {.is_real = true, .real = value}; }

  [[nodiscard]] double as_double() const { return is_real ? real : static_cast<double>(integer); }
  [[nodiscard]] bool is_true() const { return as_double() != 0; }
  [[nodiscard]] bool is_integer_in(WideInt lo, WideInt hi) const {
    return !is_real && lo <= integer && integer <= hi;
  }
};

/// A literal with an optional sign, "inf" or "nan".
Number parse_number(std::string_view text);

/// As Python's str().
std::string to_string(const Number& number);

/// "-", "+", "~" or "not".
Number fold(std::string_view op, const Number& a);
/// An arithmetic, bitwise or comparison operator, "and" or "or". Truth values are 0 and 1.
Number fold(std::string_view op, const Number& a, const Number& b);

}  // namespace einforge::frontend
