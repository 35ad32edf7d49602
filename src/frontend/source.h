#pragma once

// A program's text, and errors that point into it.

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "support/error.h"

namespace einforge::frontend {

/// Bytes of a Source's text.
struct Span {
  size_t begin = 0, end = 0;
};

/// The user's mistake, found by code that does not know where it is. Source::locate adds that.
class Mistake : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Mistake(fmt::format(format, std::forward<Args>(args)...));
}

class Source {
 public:
  /// Decodes `bytes`, and refuses too many.
  explicit Source(std::string_view bytes);

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] std::string_view text(Span span) const {
    return text().substr(span.begin, span.end - span.begin);
  }
  [[nodiscard]] Span whole() const { return {0, text_.size()}; }

  /// The line and column, the message, and the line's text with a caret.
  [[nodiscard]] ProgramError error(Span span, const std::string& message) const;

  template <class... Args>
  [[noreturn]] void fail(Span span, fmt::format_string<Args...> format, Args&&... args) const {
    throw error(span, fmt::format(format, std::forward<Args>(args)...));
  }

  /// Runs `action`, and turns a Mistake into a ProgramError at `span`.
  template <class Action>
  auto locate(Span span, const Action& action) const {
    try {
      return action();
    } catch (const Mistake& mistake) {
      throw error(span, mistake.what());
    }
  }

 private:
  std::string text_;
};

}  // namespace einforge::frontend
