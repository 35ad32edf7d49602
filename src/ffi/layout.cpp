// The functions that python/einforge/ops/_layout.py calls. A layout crosses as its text.

#include "einforge/layout.h"

#include "ffi/values.h"

namespace einforge::ffi {
namespace {

/// (shape, block)
Value blocked_layout(Arguments& arguments) {
  const std::vector<int64_t> shape = arguments.integers();
  return Value(Layout::blocked(shape, arguments.integers()).text());
}

/// (layout, the name of a method, its arguments...)
Value layout_method(Arguments& arguments) {
  const Layout layout = Layout::parse(arguments.text());
  const std::string_view method = arguments.text();
  if (method == "sizes") return array_of_integers(layout.sizes());
  if (method == "cosize") return Value(layout.cosize());
  if (method == "offset") return Value(layout(arguments.integers()));
  if (method == "coalesce") return Value(layout.coalesce().text());
  if (method == "compose") return Value(layout.compose(Layout::parse(arguments.text())).text());
  if (method == "tile") return Value(layout.tile(arguments.integers()).text());
  if (method == "picture") return Value(layout.picture());
  if (method == "swizzle") {
    const std::vector<int64_t> numbers = arguments.integers();
    return Value(layout.swizzle(numbers.at(0), numbers.at(1), numbers.at(2)).text());
  }
  if (method != "subscript") return Value(layout.text());
  std::vector<std::string> axes;
  while (arguments.remaining() > 0) axes.emplace_back(arguments.text());
  return Value(layout.subscript(axes));
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(blocked_layout)
EINFORGE_FFI_EXPORT(layout_method)
