#include "support/text.h"

#include <array>
#include <bit>
#include <cstdint>

namespace einforge {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool is_surrogate(char32_t c) { return c >= 0xD800 && c < 0xE000; }

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t offset) {
    const char32_t first = static_cast<uint8_t>(bytes[offset]);
    const char32_t second = static_cast<uint8_t>(bytes[offset + 1]);
    return big_endian ? (first << 8) | second : (second << 8) | first;
  };
  std::string text;
  for (size_t offset = 0; offset + 1 < bytes.size(); offset += 2) {
    char32_t c = unit(offset);
    if (c >> 10 == 0xD800 >> 10 && offset + 3 < bytes.size() &&
        unit(offset + 2) >> 10 == 0xDC00 >> 10) {
      offset += 2;
      c = 0x10000 + ((c & 0x3FF) << 10) + (unit(offset) & 0x3FF);
    }
    append_character(text, is_surrogate(c) ? kReplacement : c);
  }
  if (bytes.size() % 2 != 0) append_character(text, kReplacement);
  return text;
}

}  // namespace

char32_t next_character(std::string_view text, size_t& offset) {
  const auto lead = static_cast<uint8_t>(text[offset++]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return lead;
  if (length == 1 || length > 4) return kReplacement;
  char32_t c = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if (offset == text.size() || (static_cast<uint8_t>(text[offset]) & 0xC0) != 0x80) {
      return kReplacement;
    }
    c = (c << 6) | (static_cast<uint8_t>(text[offset++]) & 0x3F);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  return c < kLeast[length] || c > 0x10FFFF || is_surrogate(c) ? kReplacement : c;
}

void append_character(std::string& text, char32_t character) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  const int rest = 1 + (character >= 0x800 ? 1 : 0) + (character >= 0x10000 ? 1 : 0);
  text += static_cast<char>((0xFF80U >> rest) | (character >> (6 * rest)));
  for (int i = rest - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | ((character >> (6 * i)) & 0x3F));
  }
}

std::string decode_text(std::string_view bytes) {
  std::string converted;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    converted = from_utf16(bytes, bytes.front() == '\xFE');
    bytes = converted;
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  text.reserve(bytes.size());
  for (size_t offset = 0; offset < bytes.size();) {
    const char32_t c = next_character(bytes, offset);
    if (c == '\r' && bytes.substr(offset).starts_with('\n')) continue;
    append_character(text, c == '\r' ? U'\n' : c);
  }
  return text;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\r\f\v";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

}  // namespace einforge
