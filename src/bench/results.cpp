#include "bench/results.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <sstream>
#include <thread>
#include <type_traits>
#include <utility>

#include "bench/csv.h"
#include "bench/json.h"
#include "bench/roofline.h"
#include "bench/timing.h"
#include "codegen/host.h"
#include "driver/version.h"
#include "support/error.h"
#include "support/median.h"
#include "support/numbers.h"
#include "support/text.h"

namespace einforge::bench {
namespace {

constexpr std::string_view kKind = "benchmark";
constexpr std::string_view kParamColumn = "param.";
constexpr size_t kMaxSamples = 1000;

std::string bandwidth_field(size_t level) { return fmt::format("bandwidth_{}", kLevels[level]); }

/// The fields that a row may leave out, in the order of a file.
template <class AnyRow, class Visit>
void visit_details(AnyRow& row, const Visit& visit) {
  visit("threads", row.threads);
  visit("isa", row.isa);
  visit("compile_seconds", row.compile_seconds);
  visit("flops", row.flops);
  visit("bytes", row.bytes);
  visit("unit", row.unit);
  visit("peak", row.peak);
  visit("level", row.level);
  for (size_t i = 0; i < kLevels.size(); ++i) visit(bandwidth_field(i), row.bandwidths[i]);
  visit("error", row.error);
}

/// More digits would only be noise.
double rounded(double value) { return to_number<double>(fmt::format("{:.6g}", value)).value_or(0); }

/// With every field, and null for those that the row lacks.
Json json_of(const Row& row) {
  Json object{
      {"name", row.name}, {"params", bench::json_of(row.params)}, {"contender", row.contender}};
  object["seconds"] = row.samples.empty() ? Json() : Json(rounded(row.seconds()));
  visit_details(row, [&]<class Value>(const std::string& name, const Value& value) {
    object[name] = value == Value{} ? Json() : Json(value);
    if constexpr (std::is_floating_point_v<Value>) {
      if (value >= 1 && value < 0x1p63) object[name] = std::llround(value);
      if (value > 0 && name.ends_with("seconds")) object[name] = rounded(value);
    }
  });
  object["samples"] = Json::array();
  for (const double sample : row.samples) object["samples"].push_back(rounded(sample));
  return object;
}

int64_t count_in(const Fields& fields, const std::string& name) {
  const double value = fields.amount(name);
  if (value != std::floor(value) || value > 0x1p31) fields.refuse(name, "a whole number");
  return static_cast<int64_t>(value);
}

Row row_from(const Fields& fields) {
  Row row{.name = fields.text("name")};
  if (fields.has("contender")) row.contender = fields.text("contender");
  const Json params = fields.has("params") ? fields.get("params", Json::object()) : Json::object();
  for (const auto& param : params.items()) {
    const Json& value = param.value();
    if (!value.is_primitive()) fields.refuse("params", "an object of numbers and text");
    row.params.push_back({param.key(), value.is_string() ? value.get<std::string>() : dump(value)});
  }
  visit_details(row, [&]<class Value>(const std::string& name, Value& value) {
    if (!fields.has(name)) return;
    if constexpr (std::is_floating_point_v<Value>) {
      value = fields.amount(name);
    } else if constexpr (std::is_integral_v<Value>) {
      value = count_in(fields, name);
    } else {
      value = fields.text(name);
    }
  });
  if (!row.error.empty()) return row;
  for (const Json& sample : fields.get("samples", Json::array())) {
    row.samples.push_back(sample.is_number() ? sample.get<double>() : 0);
  }
  if (row.samples.empty() || row.samples.size() > kMaxSamples || !(row.seconds() > 0)) {
    fields.refuse("samples", fmt::format("from 1 to {} times, each above 0", kMaxSamples));
  }
  return row;
}

Host host_from(const Fields& fields) {
  return {fields.text("cpu"), count_in(fields, "cores"), fields.text("software")};
}

/// A comparison could not tell which of two equal cases was meant.
class RowReader {
 public:
  void add(const Json& object, const std::string& where) {
    const Row& row = results.rows.emplace_back(row_from(Fields(object, where)));
    if (seen_.emplace(identity_of(row.name, row.params), row.contender).second) return;
    fail("{}: an earlier row is also '{}'", where, describe(row.name, row.params));
  }

  Results results;

 private:
  std::set<std::pair<std::string, std::string>> seen_;
};

Results from_json(const std::string& text, const std::string& origin) {
  const Json document = parse_document(text, kKind, origin);
  const Fields top(document, origin);
  RowReader reader;
  reader.results.host = host_from(Fields(top.get("machine", Json::object()), origin + ", machine"));
  for (const Json& row : top.get("rows", Json::array())) {
    reader.add(row, fmt::format("{}, row {}", origin, reader.results.rows.size() + 1));
  }
  return std::move(reader.results);
}

/// Text that is no number stays, to be refused as in JSON. Spreadsheets may write decimal commas.
Json number_in(std::string cell) {
  if (cell.find('.') == std::string::npos) std::ranges::replace(cell, ',', '.');
  const auto value = to_number<double>(cell);
  return value && std::isfinite(*value) ? Json(*value) : Json(cell);
}

void add_cell(Json& object, const std::string& column, std::string cell) {
  bool is_number = column == "version" || column == "cores";
  const Row model;
  visit_details(model, [&]<class Value>(const std::string& name, const Value&) {
    is_number = is_number || (name == column && std::is_arithmetic_v<Value>);
  });
  if (column.starts_with(kParamColumn)) {
    if (cell == "TRUE" || cell == "FALSE") cell = cell == "TRUE" ? "true" : "false";
    object["params"][column.substr(kParamColumn.size())] = cell;
  } else if (column == "samples") {
    std::istringstream samples(cell);
    for (std::string sample; samples >> sample;) object[column].push_back(number_in(sample));
  } else if (column != "params") {
    object[column] = is_number ? number_in(cell) : Json(cell);
  }
}

Results from_csv(const std::string& text, const std::string& origin) {
  const std::vector<CsvRecord> records = parse_csv(text, origin);
  if (records.empty()) fail("{} is empty", origin);
  const std::vector<std::string>& columns = records.front().cells;
  for (const char* needed : {"name", "samples"}) {
    if (std::ranges::count(columns, needed) == 1) continue;
    fail("{} is not a benchmark's result: it is not JSON, and line {} needs one column '{}'",
         origin, records.front().line, needed);
  }
  RowReader reader;
  for (const CsvRecord& record : std::span(records).subspan(1)) {
    const std::string where = fmt::format("{}, line {}", origin, record.line);
    if (record.cells.size() != columns.size()) {
      fail("{}: expected {} cells, but there are {}", where, columns.size(), record.cells.size());
    }
    Json object = Json::object();
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!record.cells[i].empty()) add_cell(object, columns[i], record.cells[i]);
    }
    const Fields fields(object, where);
    check_version(fields.amount("version"), origin);
    const Host host = host_from(fields);
    if (reader.results.rows.empty()) reader.results.host = host;
    if (host.cpu != reader.results.host.cpu) fields.refuse("cpu", "the same in every row");
    reader.add(object, where);
  }
  return std::move(reader.results);
}

std::string cell_of(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_array()) return fmt::to_string(fmt::join(value.get<std::vector<double>>(), " "));
  return value.is_string() ? value.get<std::string>() : dump(value);
}

/// Either format, by the contents. An error starts with `origin`, and names the row and its field.
Results parse_results(const std::string& text, const std::string& origin) {
  return trim(text).find_first_of("{[") == 0 ? from_json(text, origin) : from_csv(text, origin);
}

}  // namespace

Host Host::current() {
  return {codegen::host_cpu_name(), std::thread::hardware_concurrency(),
          fmt::format("einforge {}", driver::version())};
}

double Row::seconds() const { return std::ranges::min(samples); }

double Row::noise() const { return (median(samples) / seconds()) - 1; }

std::string to_json(const Results& results) {
  std::vector<Json> rows;
  for (const Row& row : results.rows) {
    const Json whole = json_of(row);
    Json& brief = rows.emplace_back();
    for (const auto& field : whole.items()) {
      if (!field.value().is_null()) brief[field.key()] = field.value();
    }
  }
  return dump_document(kKind, results.host, "rows", rows);
}

std::string to_csv(const Results& results) {
  Json no_params = Json::object();
  for (const Row& row : results.rows) {
    for (const Param& param : row.params) no_params[param.name] = nullptr;
  }
  const auto line_of = [&](const Row& row, bool is_header) {
    Json object = json_of(row);
    object.update(json_of(results.host));
    object["version"] = kFormatVersion;
    Json params = no_params;
    params.update(object["params"]);
    std::vector<std::string> cells;
    for (const auto& field : object.items()) {
      if (field.key() != "params") {
        cells.push_back(is_header ? field.key() : cell_of(field.value()));
        continue;
      }
      for (const auto& param : params.items()) {
        cells.push_back(is_header ? std::string(kParamColumn) + param.key()
                                  : cell_of(param.value()));
      }
    }
    return csv_line(cells);
  };
  std::string text = line_of({}, true);
  for (const Row& row : results.rows) text += line_of(row, false);
  return text;
}

Results read_results(const std::filesystem::path& path) {
  return parse_results(read_text(path), fmt::format("'{}'", path.string()));
}

std::vector<std::string> labels_of(const std::vector<Row>& rows) {
  std::map<std::string, int> named;
  std::map<std::pair<std::string, Param>, int> sharing;
  for (const Row& row : rows) {
    ++named[row.name];
    for (const Param& param : row.params) ++sharing[{row.name, param}];
  }
  std::vector<std::string> labels;
  for (const Row& row : rows) {
    Params telling = row.params;
    std::erase_if(
        telling, [&](const Param& param) { return sharing[{row.name, param}] == named[row.name]; });
    labels.push_back(describe(row.name, telling));
  }
  return labels;
}

}  // namespace einforge::bench
