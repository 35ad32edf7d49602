#include "frontend/declaration.h"

#include <utility>

#include "frontend/lexer.h"
#include "frontend/limits.h"
#include "support/ascii.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

std::optional<int64_t> parse_count(std::string_view text) {
  const auto value = exact_number<int64_t>(text);
  return value >= 0 ? value : std::nullopt;
}

}  // namespace

Dim parse_dim(std::string_view text) {
  const size_t colon = text.find(':');
  const bool named = colon != std::string_view::npos;
  const std::string_view name = named ? trim(text.substr(0, colon)) : "";
  const std::optional<int64_t> size = parse_count(trim(named ? text.substr(colon + 1) : text));
  if (!size || (named && !is_identifier(name))) {
    fail(
        "'{:.80}' is not a dimension: write a size, as in 24, or a name and a sample size, as in "
        "rows:48",
        decode_text(trim(text)));
  }
  return {*size, std::string(name)};
}

Declaration parse_declaration(std::string name, std::string_view text) {
  text = trim(text);
  const size_t bracket = text.find('[');
  if (bracket == std::string_view::npos || !text.ends_with(']')) {
    fail("'{}' is described as '{:.80}', but a description looks like 'float32[rows:48, 24]'", name,
         decode_text(text));
  }
  Declaration declaration{std::move(name), std::string(trim(text.substr(0, bracket))), {}};
  // The name of a custom type is the user's own, and keeps its letters.
  if (declaration.dtype.find('@') == std::string::npos &&
      storage_type(lower_case(declaration.dtype)))
    declaration.dtype = lower_case(declaration.dtype);
  std::string_view rest = trim(text.substr(bracket + 1, text.size() - bracket - 2));
  while (!rest.empty()) {
    const size_t comma = rest.find(',');
    try {
      declaration.shape.push_back(parse_dim(rest.substr(0, comma)));
    } catch (const Error& error) {
      fail("in the shape of '{}', {}", declaration.name, error.what());
    }
    rest = comma == std::string_view::npos ? "" : rest.substr(comma + 1);
  }
  return declaration;
}

std::optional<ir::Type> storage_type(std::string_view dtype) {
  if (dtype == "bool") return ir::kInt8;
  const size_t at = dtype.find('@');
  if (at == std::string_view::npos) return ir::type_named(dtype);
  const int64_t bits = parse_count(dtype.substr(at + 1)).value_or(0);
  if (!is_identifier(dtype.substr(0, at)) || bits == 0 || bits % 32 != 0 || bits > kMaxCustomBits) {
    return std::nullopt;
  }
  return ir::Type{ir::TypeCode::Opaque, static_cast<uint16_t>(bits)};
}

std::string unknown_dtype_message(std::string_view dtype) {
  std::string hint =
      did_you_mean(dtype, {"float32", "float64", "float16", "bfloat16", "int32", "int64", "int16",
                           "int8", "uint32", "uint64", "uint16", "uint8", "bool"});
  if (dtype.find('@') != std::string_view::npos) {
    hint = fmt::format("; a custom type is name@bits, with a multiple of 32 bits up to {}",
                       kMaxCustomBits);
  } else if (hint.empty()) {
    hint = "; there are float16/32/64, bfloat16, int8/16/32/64, uint8/16/32/64 and bool";
  }
  return fmt::format("unknown dtype '{:.80}'{}", decode_text(dtype), hint);
}

}  // namespace einforge::frontend
