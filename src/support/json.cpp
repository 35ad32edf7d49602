#include "support/json.h"

#include "support/text.h"

namespace einforge {

Json parse_json(std::string_view text) {
  constexpr int kDeepest = 16;
  // nlohmann's callback could count too, but makes parsing a long list quadratic.
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      i += c == '\\' ? 1 : 0;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kDeepest) {
      fail("it is nested too deeply");
    }
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    fail("it is not JSON: {}", decode_text(why.substr(why.find("] ") + 2, 200)));
  }
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace einforge
