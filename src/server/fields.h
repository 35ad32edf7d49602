#pragma once

// The form of requests, as openapi.json gives it. What a program means is left to a worker.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/options.h"
#include "support/json.h"

namespace einforge::server {

/// An object of a request. Each method refuses a wrong value by its field's name.
class Fields {
 public:
  /// `name` is empty for the body itself. A field that is not `known` is refused.
  Fields(Json object, std::string name, const std::vector<std::string>& known);

  static Fields of_body(const net::Request& request, const std::vector<std::string>& known);
  /// Values that look like numbers are numbers.
  static Fields of_query(const net::Request& request, const std::vector<std::string>& known);

  [[nodiscard]] std::optional<std::string> text(const char* field) const;
  [[nodiscard]] std::string required_text(const char* field) const;
  [[nodiscard]] std::optional<int64_t> whole(const char* field, int64_t least, int64_t most) const;
  /// Above 0.
  [[nodiscard]] std::optional<double> amount(const char* field) const;
  [[nodiscard]] bool flag(const char* field) const;
  /// Empty if it is missing.
  [[nodiscard]] Json list(const char* field) const;
  [[nodiscard]] std::vector<std::string> texts(const char* field) const;
  [[nodiscard]] bool has(const char* field) const { return object_.contains(field); }

 private:
  const Json* find(const char* field, bool (Json::*test)() const noexcept,
                   std::string_view expected) const;
  [[nodiscard]] std::string path_of(std::string_view field) const;

  Json object_;
  std::string name_;
};

/// The fields that say what to compile, and `others`.
std::vector<std::string> subject_fields(std::initializer_list<const char*> others = {});

/// What to compile, with the defaults filled in, so that equal requests give equal JSON.
Json subject_of(const Fields& fields, const Options& options);
Json subject_of_compute_v1(const std::string& text, const Options& options);

}  // namespace einforge::server
