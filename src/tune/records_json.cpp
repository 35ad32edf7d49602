#include "tune/records_json.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <system_error>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace einforge::tune {
namespace {

using nlohmann::json;

constexpr int64_t kVersion = 1;
constexpr std::string_view kKind = "tuning_records";
constexpr size_t kMaxBytes = size_t{1} << 30;

bool is_int64(const json& value) {
  if (!value.is_number_unsigned()) return value.is_number_integer();
  return value.get<uint64_t>() <= uint64_t{std::numeric_limits<int64_t>::max()};
}

bool is_option(const json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), is_int64);
}

/// One JSON object, and how to name it in an error.
struct Fields {
  const json& object;
  std::string where;

  template <class Test>
  const json& get(const char* name, std::string_view expected, const Test& test) const {
    const auto field = object.find(name);
    if (field == object.end()) fail("{}: the field '{}' is missing", where, name);
    if (!test(*field)) fail("{}: the field '{}' must be {}", where, name, expected);
    return *field;
  }

  std::string text(const char* name) const {
    return get(name, "text", [](const json& value) { return value.is_string(); });
  }

  double amount(const char* name) const {
    return get(name, "a number that is not negative",
               [](const json& value) { return value.is_number() && value.get<double>() >= 0; });
  }

  int64_t count(const char* name) const {
    return get(name, "a whole number that is not negative",
               [](const json& value) { return is_int64(value) && value.get<int64_t>() >= 0; });
  }
};

Record record_from(const Fields& fields) {
  if (!fields.object.is_object()) fail("{}: a record must be an object", fields.where);
  const auto is_choices = [](const json& value) {
    return value.is_object() && std::all_of(value.begin(), value.end(), is_option);
  };
  Record record;
  record.group = fields.text("group");
  record.machine = fields.text("machine");
  record.family = fields.text("family");
  record.summary = fields.text("summary");
  record.points = fields.amount("points");
  fields.get("choices", "an object of lists of whole numbers", is_choices).get_to(record.choices);
  record.seconds = fields.amount("seconds");
  record.model_seconds = fields.amount("model_seconds");
  record.trials = fields.count("trials");
  record.time = fields.count("time");
  return record;
}

nlohmann::ordered_json object_of(const Record& record) {
  return {{"group", record.group},     {"machine", record.machine},
          {"family", record.family},   {"summary", record.summary},
          {"points", record.points},   {"choices", record.choices},
          {"seconds", record.seconds}, {"model_seconds", record.model_seconds},
          {"trials", record.trials},   {"time", record.time}};
}

bool is_sqlite_file(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error))
    return false;  // A pipe can be read only once.
  std::array<char, 16> start{};
  return has_sqlite_mark({start.data(), InputFile(path).read(start)});
}

}  // namespace

std::string records_to_json(const std::vector<Record>& records) {
  std::string text = fmt::format(R"({{"version": {}, "kind": "{}", "records": [)", kVersion, kKind);
  const char* separator = "\n  ";
  for (const Record& record : records) {
    text += separator + object_of(record).dump(-1, ' ', false, json::error_handler_t::replace);
    separator = ",\n  ";
  }
  return text + "\n]}\n";
}

std::vector<Record> records_from_json(std::string_view text, std::string_view origin) {
  json document;
  try {
    document = parse_json(text);
  } catch (const Error& problem) {
    fail("{} is neither a records file nor an export of one: {}", origin, problem.what());
  }
  if (!document.is_object() || !document.contains("kind") || document["kind"] != kKind) {
    fail("{} is not an export of records: its field 'kind' must be \"{}\"", origin, kKind);
  }
  const Fields top{document, std::string(origin)};
  const int64_t version = top.count("version");
  if (version > kVersion) {
    fail("{} has format version {}, which is newer than this einforge's {}", origin, version,
         kVersion);
  }
  return records_in(
      top.get("records", "a list", [](const json& value) { return value.is_array(); }), origin);
}

Json to_json(const std::vector<Record>& records) {
  Json list = Json::array();
  for (const Record& record : records) list.push_back(Json(object_of(record)));
  return list;
}

std::vector<Record> records_in(const Json& list, std::string_view origin) {
  if (!list.is_array()) fail("{}: the records must be a list", origin);
  std::vector<Record> records;
  for (const json& object : list) {
    records.push_back(
        record_from({object, fmt::format("{}, record {}", origin, records.size() + 1)}));
  }
  return records;
}

std::vector<Record> read_records(const std::filesystem::path& path) {
  if (is_sqlite_file(path)) return Records(path, Records::Mode::Read).all();
  return records_from_json(decode_text(read_file(path, kMaxBytes)),
                           fmt::format("'{}'", path.string()));
}

}  // namespace einforge::tune
