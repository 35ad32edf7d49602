#include "frontend/envelope_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "frontend/compute_v1.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

bool is_control(unsigned char c) { return c < ' ' && c != '\t'; }

/// Antares's readers look for a saved file's marks anywhere in it.
bool has_mark(std::string_view text) {
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"// LOCAL:", "// GLOBALS:", "// Saved", "// Antares", "// [thread_extent]"});
  return std::ranges::any_of(kMarks, [&](auto mark) { return text.find(mark) != text.npos; });
}

std::string python_string(std::string_view text) {
  const bool hides_slashes = has_mark(text);
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    if (!is_control(c) && (c != '/' || !hides_slashes)) {
      quoted += c;
    } else {
      quoted += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<int>(c));
    }
  }
  return quoted + '"';
}

std::string entry(std::string_view key, std::string_view value) {
  return python_string(key) + ": " + python_string(value);
}

std::string short_form(const Declaration& tensor) {
  std::vector<std::string> dims;
  for (const Dim& dim : tensor.shape) {
    dims.push_back((dim.name.empty() ? "" : dim.name + ":") + std::to_string(dim.size));
  }
  return fmt::format("{}[{}]", tensor.dtype, fmt::join(dims, ", "));
}

}  // namespace

std::string on_one_line(std::string_view compute_v1, const std::vector<graph::Define>& defines) {
  const ComputeV1 compute = parse_compute_v1(compute_v1);
  std::string text(trim(decode_text(compute_v1)));
  const auto same = [](const graph::Define& a, const graph::Define& b) {
    return a.name == b.name && a.body == b.body;
  };
  // A backslash at its end would carry the comment on to the next line.
  if (std::ranges::none_of(text, is_control) && !text.ends_with('\\') && !has_mark(text) &&
      std::ranges::equal(compute.defines, defines, same)) {
    return text;
  }
  std::vector<std::string> inputs;
  for (const Declaration& input : compute.inputs) {
    inputs.push_back(entry(input.name, short_form(input)));
  }
  text = fmt::format("- einstein_v2({}, {{{}}}", python_string(compute.program),
                     fmt::join(inputs, ", "));
  std::vector<std::string> outputs;
  for (const std::string& name : compute.extra_outputs) outputs.push_back(python_string(name));
  if (!outputs.empty()) text += fmt::format(", extra_outputs=[{}]", fmt::join(outputs, ", "));
  std::vector<std::string> macros;
  for (const graph::Define& define : defines) macros.push_back(entry(define.name, define.body));
  if (!macros.empty()) text += fmt::format(", defines={{{}}}", fmt::join(macros, ", "));
  return text + ")";
}

}  // namespace einforge::frontend
