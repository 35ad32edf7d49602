#pragma once

// The JSON files that the benchmark tools read and write.

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "bench/results.h"

namespace einforge::bench {

using Json = nlohmann::ordered_json;

inline constexpr int kFormatVersion = 1;

/// A file's text, however it was encoded.
std::string read_text(const std::filesystem::path& path);

/// Refuses a document of another kind or of a newer version.
Json parse_document(const std::string& text, std::string_view kind, const std::string& origin);

void check_version(double version, const std::string& origin);

/// One object, and how to name it in an error.
class Fields {
 public:
  Fields(const Json& object, std::string where);

  [[nodiscard]] bool has(const std::string& name) const { return object_.contains(name); }
  /// It has the same type as `like`.
  [[nodiscard]] const Json& get(const std::string& name, const Json& like) const;
  [[nodiscard]] std::string text(const std::string& name) const;
  /// A number that is not negative.
  [[nodiscard]] double amount(const std::string& name) const;

  [[noreturn]] void refuse(const std::string& name, std::string_view expected) const;

 private:
  const Json& object_;
  std::string where_;
};

Json json_of(const Host& host);
Json json_of(const Params& params);

/// Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& value);

/// A versioned document whose last field, a list, has a line for each item.
std::string dump_document(std::string_view kind, const Host& host, std::string_view list,
                          const std::vector<Json>& items);

}  // namespace einforge::bench
