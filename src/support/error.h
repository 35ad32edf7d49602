#pragma once

#include <fmt/format.h>

#include <source_location>
#include <string_view>

#include "einforge/error.h"

namespace einforge {

/// A bug in einforge, never the user's mistake.
class InternalError : public Error {
 public:
  using Error::Error;
};

/// Refuses the user's input.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void internal_error(std::string_view what,
                                 std::source_location where = std::source_location::current());

/// An invariant of the compiler. Stays on in release builds: a wrong kernel is worse than none.
inline void ensure(bool holds, std::string_view invariant,
                   std::source_location where = std::source_location::current()) {
  if (!holds) internal_error(invariant, where);
}

}  // namespace einforge
