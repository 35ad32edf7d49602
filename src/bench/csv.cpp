#include "bench/csv.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "bench/params.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace einforge::bench {
namespace {

bool needs_guard(std::string_view cell) {
  return cell.find_first_of("=+-@\t\r'") == 0 && !to_number<double>(cell);
}

std::string without_guard(const std::string& cell) {
  const std::string_view text = trim(cell);
  return std::string(text.starts_with('\'') && needs_guard(text.substr(1)) ? text.substr(1) : text);
}

}  // namespace

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  const char* separator = "";
  for (const std::string& cell : cells) {
    const char* quote = cell.find_first_of(",;\t\"\r\n") == std::string::npos ? "" : "\"";
    line +=
        fmt::format("{}{}{}", std::exchange(separator, ","), quote, needs_guard(cell) ? "'" : "");
    for (const char c : cell) line.append(c == '"' ? 2 : 1, c);
    line += quote;
  }
  return line + "\n";
}

std::vector<CsvRecord> parse_csv(const std::string& text, const std::string& origin) {
  const size_t first = text.find_first_of(",;\t");
  const char separator = first == std::string::npos ? ',' : text[first];
  std::vector<CsvRecord> records{{1, {}}};
  std::string cell;
  int line = 1;
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\n') ++line;
    if (c == '"' && is_quoted && text[at + 1] == '"') {
      cell += text[at++];
    } else if (c == '"' && (is_quoted || trim(cell).empty())) {
      is_quoted = !is_quoted;
    } else if (is_quoted || (c != separator && c != '\n')) {
      cell += c;
    } else {
      records.back().cells.push_back(without_guard(std::exchange(cell, "")));
      if (c == '\n') records.push_back({line, {}});
    }
  }
  if (is_quoted) fail("{}, line {}: a quote is never closed", origin, records.back().line);
  records.back().cells.push_back(without_guard(cell));
  std::erase_if(records, [](const CsvRecord& record) {
    return std::ranges::all_of(record.cells, [](const std::string& one) { return one.empty(); });
  });
  return records;
}

}  // namespace einforge::bench
