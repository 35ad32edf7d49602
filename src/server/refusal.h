#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "support/json.h"

namespace einforge::server {

/// A request that gets an error's status. what() starts with the field's name.
class Refusal : public Error {
 public:
  Refusal(int status, std::string_view field, std::string_view message,
          Json details = Json::object())
      : Error(fmt::format("{}: {}", field, message)), status_(status), json_(std::move(details)) {
    json_["field"] = field;
    json_["message"] = what();
  }

  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] const Json& json() const { return json_; }

 private:
  int status_;
  Json json_;
};

template <class... Args>
[[noreturn]] void refuse(int status, std::string_view field, fmt::format_string<Args...> format,
                         Args&&... args) {
  throw Refusal(status, field, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace einforge::server
