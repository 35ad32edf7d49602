#include "frontend/source.h"

#include <algorithm>

#include "frontend/limits.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

/// Of a long line, how many characters are shown on each side of the caret.
constexpr size_t kContext = 80;

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Source::Source(std::string_view bytes) : text_(decode_text(bytes.substr(0, kMaxTextBytes))) {
  if (bytes.size() > kMaxTextBytes) {
    fail({}, "the text has {} bytes; the limit is {}", bytes.size(), kMaxTextBytes);
  }
}

ProgramError Source::error(Span span, const std::string& message) const {
  const std::string_view before = text().substr(0, span.begin);
  const size_t line_begin = before.rfind('\n') + 1;
  const size_t line_end = std::min(text_.find('\n', span.begin), text_.size());
  const size_t line = std::ranges::count(before, '\n') + 1;
  const size_t skipped = count_characters(before.substr(line_begin));
  const size_t first_shown = skipped - std::min(skipped, kContext);

  std::string shown = first_shown > 0 ? "..." : "";
  std::string caret(shown.size() + skipped - first_shown, ' ');
  caret += '^';
  size_t offset = line_begin;
  for (size_t position = 0; offset < line_end && position < skipped + kContext; ++position) {
    if (offset > span.begin && offset < span.end) caret += '~';
    const char32_t c = next_character(text_, offset);
    if (position >= first_shown) append_character(shown, c < ' ' ? U' ' : c);
  }
  if (offset < line_end) shown += "...";
  return {
      message, static_cast<int>(line), static_cast<int>(skipped + 1),
      fmt::format("line {}, column {}: {}\n  {}\n  {}", line, skipped + 1, message, shown, caret)};
}

}  // namespace einforge::frontend
