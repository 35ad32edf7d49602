#include "driver/table.h"

#include <fmt/ranges.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "plan/plan.h"
#include "support/error.h"
#include "support/files.h"
#include "support/limits.h"
#include "support/text.h"

namespace einforge::driver {
namespace {

using nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr const char* kKind = "dispatch_table";
constexpr size_t kMaxFileBytes = size_t{64} << 20;
constexpr int kMaxDepth = 72;
constexpr size_t kMaxRows = 64;

json parse(const std::string& text) {
  try {
    return json::parse(text, [](int depth, json::parse_event_t, const json&) {
      if (depth > kMaxDepth) fail("it nests deeper than {} levels", kMaxDepth);
      return true;
    });
  } catch (const json::exception& problem) {
    const std::string_view message = problem.what();
    fail("{}", message.substr(message.find("] ") + 2));
  }
}

const json& field(const json& object, const std::string& path, const char* name,
                  bool (json::*is_right)() const noexcept, std::string_view expected) {
  if (!object.contains(name)) fail("the field {}{} is missing", path, name);
  if (!(object[name].*is_right)()) fail("the field {}{} must be {}", path, name, expected);
  return object[name];
}

int64_t size_field(const json& row, const std::string& path, const char* name, int64_t least) {
  const json& value = field(row, path, name, &json::is_number_integer, "a whole number");
  if (value.get<int64_t>() < least || value.get<int64_t>() > kMaxExtent) {
    fail("the field {}{} must be from {} to {}, but it is {}", path, name, least, kMaxExtent,
         value.dump());
  }
  return value.get<int64_t>();
}

std::vector<TableRow> read_rows(const json& list, const std::string& path) {
  if (!list.is_array() || list.empty() || list.size() > kMaxRows) {
    fail("the field {} must be a list of 1 to {} rows", path, kMaxRows);
  }
  std::vector<TableRow> rows;
  for (const json& row : list) {
    const std::string at = fmt::format("{}[{}].", path, rows.size());
    const bool is_last = rows.size() + 1 == list.size();
    if (is_last && row.contains("up_to"))
      fail("the field {}up_to must go: the last row has no end", at);
    const int64_t most =
        is_last ? std::numeric_limits<int64_t>::max()
                : size_field(row, at, "up_to", rows.empty() ? 0 : rows.back().most + 1);
    rows.push_back({most, size_field(row, at, "sample", 1),
                    field(row, at, "plan", &json::is_object, "a plan").dump()});
  }
  return rows;
}

}  // namespace

std::string to_json(const Table& table) {
  std::vector<std::string> architectures;
  for (const auto& [name, rows] : table.architectures) {
    std::vector<std::string> lines;
    for (const TableRow& row : rows) {
      const std::string end = &row == &rows.back() ? "" : fmt::format(R"("up_to": {}, )", row.most);
      lines.push_back(
          fmt::format(R"(      {{{}"sample": {}, "plan": {}}})", end, row.sample, row.plan));
    }
    architectures.push_back(
        fmt::format("    {}: [\n{}\n    ]", json(name).dump(), fmt::join(lines, ",\n")));
  }
  return fmt::format(R"({{
  "kind": "{}",
  "version": {},
  "size": {},
  "architectures": {{
{}
  }}
}})",
                     kKind, kFormatVersion, json(table.size).dump(),
                     fmt::join(architectures, ",\n"));
}

Table table_from_json(const std::string& text) {
  const json in = parse(text);
  if (field(in, "", "kind", &json::is_string, "text") != kKind)
    fail("the field kind must be \"{}\"", kKind);
  const json& version = field(in, "", "version", &json::is_number_integer, "a whole number");
  if (version != kFormatVersion) {
    throw plan::PlanError(
        fmt::format("the table's format version is {}, not {}", version.dump(), kFormatVersion));
  }
  Table table{field(in, "", "size", &json::is_string, "the name of a size").get<std::string>()};
  for (const auto& entry : field(in, "", "architectures", &json::is_object, "an object").items()) {
    table.architectures[entry.key()] = read_rows(entry.value(), "architectures." + entry.key());
  }
  return table;
}

bool is_table(const std::string& hint) {
  // Even a damaged one is told from a plan, which has no such key.
  constexpr std::string_view kKey = R"("architectures")";
  const size_t at = hint.find(kKey);
  return at != std::string::npos &&
         trim(std::string_view(hint).substr(at + kKey.size())).starts_with(':');
}

std::string read_hint(const std::string& text_or_path) {
  std::string text = decode_text(text_or_path);
  if (trim(text).starts_with('{')) return text;
  text = decode_text(read_file(text_or_path, kMaxFileBytes));
  try {
    if (!parse(text).is_object()) fail("it holds no JSON object");
    if (is_table(text)) table_from_json(text);
  } catch (const plan::PlanError&) {
    return text;  // It is whole but does not fit, which compiling warns of.
  } catch (const Error& problem) {
    fail("'{}' is not a plan or a dispatch table: {}", text_or_path, problem.what());
  }
  return text;
}

}  // namespace einforge::driver
