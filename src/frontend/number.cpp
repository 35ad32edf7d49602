#include "frontend/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "frontend/source.h"

namespace einforge::frontend {
namespace {

constexpr int kMaxBits = 120;

/// `estimate` is a result worked out in floating point, before the exact one is tried.
void check_size(double estimate) {
  if (std::abs(estimate) > std::ldexp(1, kMaxBits)) {
    refuse("this integer is too large; the limit is 2**{}", kMaxBits);
  }
}

std::optional<Number> parse_integer(std::string_view digits, int base) {
  if (digits.empty()) return std::nullopt;
  WideInt value = 0;
  for (const char& c : digits) {
    int digit = 0;
    if (std::from_chars(&c, &c + 1, digit, base).ec != std::errc{}) return std::nullopt;
    check_size(static_cast<double>(value) * base);
    value = (value * base) + digit;
  }
  return Number::whole(value);
}

std::optional<Number> parse_real(std::string_view text) {
  double value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status == std::errc::invalid_argument || end != text.data() + text.size()) {
    return std::nullopt;
  }
  if (status == std::errc::result_out_of_range) {
    const size_t exponent = text.find_first_of("eE");
    const bool tiny = exponent == std::string_view::npos
                          ? text.find_first_not_of('0') == text.find('.')
                          : text[exponent + 1] == '-';
    value = tiny ? 0 : std::numeric_limits<double>::infinity();
  }
  return Number::fraction(value);
}

std::optional<Number> parse_unsigned(std::string_view text) {
  if (text.size() > 1 && text[0] == '0') {
    if (text[1] == 'x' || text[1] == 'X') return parse_integer(text.substr(2), 16);
    if (text[1] == 'o' || text[1] == 'O') return parse_integer(text.substr(2), 8);
    if (text[1] == 'b' || text[1] == 'B') return parse_integer(text.substr(2), 2);
  }
  if (text.find_first_not_of("0123456789") != std::string_view::npos) return parse_real(text);
  return parse_integer(text, 10);
}

template <class T>
std::optional<bool> compare(std::string_view op, T a, T b) {
  if (op == "<") return a < b;
  if (op == "<=") return a <= b;
  if (op == ">") return a > b;
  if (op == ">=") return a >= b;
  if (op == "==") return a == b;
  if (op == "!=") return a != b;
  return std::nullopt;
}

double fold_reals(std::string_view op, double a, double b) {
  if (op == "+") return a + b;
  if (op == "-") return a - b;
  if (op == "*") return a * b;
  if (op == "/") return a / b;
  if (op == "**") {
    if (a < 0 && b != std::floor(b)) refuse("a negative number has no real power {}", b);
    return std::pow(a, b);
  }
  if (op != "%" && op != "//") refuse("'{}' needs integers", op);
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return op == "%" ? rest : std::round((a - rest) / b);
}

WideInt power(WideInt base, WideInt exponent) {
  check_size(std::pow(static_cast<double>(base), static_cast<double>(exponent)));
  WideInt result = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result *= base;
    if (exponent > 1) base *= base;
  }
  return result;
}

WideInt shift(std::string_view op, WideInt a, WideInt b) {
  if (b < 0) refuse("a shift count cannot be negative");
  const int count = static_cast<int>(std::min<WideInt>(b, kMaxBits + 1));
  if (op == ">>") return a >> count;
  check_size(std::ldexp(static_cast<double>(a), count));
  return a << count;
}

WideInt fold_wholes(std::string_view op, WideInt a, WideInt b) {
  if (op == "&") return a & b;
  if (op == "|") return a | b;
  if (op == "^") return a ^ b;
  if (op == "<<" || op == ">>") return shift(op, a, b);
  if (op == "**") return power(a, b);
  if (op == "%" || op == "//") {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    const WideInt quotient = (a / b) - (rounded_up ? 1 : 0);
    return op == "//" ? quotient : a - (quotient * b);
  }
  check_size(fold_reals(op, static_cast<double>(a), static_cast<double>(b)));
  if (op == "*") return a * b;
  return op == "+" ? a + b : a - b;
}

}  // namespace

Number parse_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  std::string plain(text.substr(negative || text.starts_with('+') ? 1 : 0));
  std::erase(plain, '_');
  const std::optional<Number> number =
      plain.starts_with('-') ? std::nullopt : parse_unsigned(plain);
  if (!number) refuse("'{:.40}' is not a number", text);
  return negative ? fold("-", *number) : *number;
}

std::string to_string(const Number& number) {
  if (!number.is_real) return fmt::format("{}", number.integer);
  const std::string text = fmt::format("{}", number.real);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

Number fold(std::string_view op, const Number& a) {
  if (op == "+") return a;
  if (op == "not") return Number::whole(a.is_true() ? 0 : 1);
  if (op == "-") return a.is_real ? Number::fraction(-a.real) : Number::whole(-a.integer);
  if (a.is_real) refuse("'{}' needs an integer", op);
  return Number::whole(~a.integer);
}

Number fold(std::string_view op, const Number& a, const Number& b) {
  if (op == "and") return a.is_true() ? b : a;
  if (op == "or") return a.is_true() ? a : b;
  const bool real = a.is_real || b.is_real;
  if (const std::optional<bool> holds =
          real ? compare(op, a.as_double(), b.as_double()) : compare(op, a.integer, b.integer)) {
    return Number::whole(*holds ? 1 : 0);
  }
  const bool inverts = op == "**" && b.as_double() < 0;
  if (inverts ? !a.is_true() : (op == "/" || op == "//" || op == "%") && !b.is_true()) {
    refuse("division of a literal by zero");
  }
  if (real || inverts || op == "/") {
    return Number::fraction(fold_reals(op, a.as_double(), b.as_double()));
  }
  return Number::whole(fold_wholes(op, a.integer, b.integer));
}

}  // namespace einforge::frontend
