#pragma once

// Python's tokens, plus strings in backticks and a lone `!`.

#include <cstdint>
#include <string_view>

#include "frontend/source.h"

namespace einforge::frontend {

enum class TokenKind : uint8_t { Name, Number, String, Symbol, End };

struct Token {
  TokenKind kind = TokenKind::End;
  std::string_view text;
  Span span;
  bool starts_line = false;  ///< A line break that no backslash joins comes before it.

  // Of a String.
  Span body;  ///< Between the quotes, with escapes as written.
  bool raw = false;
  bool formatted = false;
};

/// Reads tokens on demand. A copy reads on by itself, which is how to look ahead.
class Lexer {
 public:
  Lexer(const Source& source, Span range)
      : source_(&source), text_(source.text().substr(0, range.end)), offset_(range.begin) {}

  Token next();
  void seek(size_t offset) { offset_ = offset; }

 private:
  [[nodiscard]] char at(size_t ahead) const;
  /// Skips spaces and comments, and tells whether they held a line break.
  bool skip_space();
  void scan_word(Token& token);
  void scan_number();
  void scan_string(Token& token);
  void scan_symbol();

  const Source* source_;
  std::string_view text_;
  size_t offset_;
};

bool is_identifier(std::string_view text);

}  // namespace einforge::frontend
