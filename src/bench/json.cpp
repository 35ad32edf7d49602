#include "bench/json.h"

#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace einforge::bench {

std::string read_text(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = size_t{1} << 28;
  return decode_text(read_file(path, kMaxBytes));
}

Json parse_document(const std::string& text, std::string_view kind, const std::string& origin) {
  constexpr int kMaxDepth = 32;  // Copying a value recurses.
  Json document;
  try {
    document = Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) {
      if (depth > kMaxDepth) fail("{} is nested more than {} deep", origin, kMaxDepth);
      return true;
    });
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    fail("{} is not valid JSON: {}", origin, decode_text(why.substr(why.find("] ") + 2, 200)));
  }
  const Fields fields(document, origin);
  if (const std::string found = fields.text("kind"); found != kind) {
    fields.refuse("kind", fmt::format("\"{}\" here, but it is \"{:.40}\"", kind, found));
  }
  check_version(fields.amount("version"), origin);
  return document;
}

void check_version(double version, const std::string& origin) {
  if (version > kFormatVersion) {
    fail("{} has format version {}, which is newer than this einforge's {}", origin, version,
         kFormatVersion);
  }
}

Fields::Fields(const Json& object, std::string where) : object_(object), where_(std::move(where)) {
  if (!object.is_object()) fail("{}: expected a JSON object", where_);
}

const Json& Fields::get(const std::string& name, const Json& like) const {
  if (!has(name)) fail("{}: the field '{}' is missing", where_, name);
  const Json& value = object_.at(name);
  if (std::string_view(value.type_name()) != like.type_name()) {
    refuse(name, fmt::format("{} {}", like.is_structured() ? "an" : "a", like.type_name()));
  }
  return value;
}

std::string Fields::text(const std::string& name) const { return get(name, "").get<std::string>(); }

double Fields::amount(const std::string& name) const {
  const auto value = get(name, 0).get<double>();
  if (value < 0) refuse(name, "0 or more");
  return value;
}

void Fields::refuse(const std::string& name, std::string_view expected) const {
  fail("{}: the field '{}' must be {}", where_, name, expected);
}

Json json_of(const Host& host) {
  return {{"cpu", host.cpu}, {"cores", host.cores}, {"software", host.software}};
}

Json json_of(const Params& params) {
  Json object = Json::object();
  for (const Param& param : params) object[param.name] = param.value;
  return object;
}

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string dump_document(std::string_view kind, const Host& host, std::string_view list,
                          const std::vector<Json>& items) {
  std::string text = fmt::format(R"({{"version": {}, "kind": "{}", "machine": {}, "{}": [)",
                                 kFormatVersion, kind, dump(json_of(host)), list);
  const char* separator = "\n  ";
  for (const Json& item : items) text += std::exchange(separator, ",\n  ") + dump(item);
  return text + "\n]}\n";
}

}  // namespace einforge::bench
