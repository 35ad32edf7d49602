#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace einforge {

/// A file's bytes as valid UTF-8, with "\n" for every line ending and no byte order mark.
/// Reads UTF-8, and UTF-16 that has a mark. What cannot be decoded becomes U+FFFD.
std::string decode_text(std::string_view bytes);

/// The character that starts at `offset` in valid UTF-8. Moves `offset` past it.
char32_t next_character(std::string_view text, size_t& offset);

void append_character(std::string& text, char32_t character);

/// Without ASCII white space at either end.
std::string_view trim(std::string_view text);

}  // namespace einforge
