#pragma once

// Dispatch tables: for each architecture, a plan for each range of one named size.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace einforge::driver {

struct TableRow {
  int64_t most = 0;    ///< The largest value that it is for. The last row's is the largest int64_t.
  int64_t sample = 0;  ///< The value that it was tuned at.
  std::string plan;    ///< As JSON.
};

struct Table {
  std::string size;
  std::map<std::string, std::vector<TableRow>> architectures;  ///< Rows rise.
};

/// With a line for each row, which suits version control.
std::string to_json(const Table& table);

/// Refuses a bad table with its line or field. One of a newer format is a plan::PlanError.
Table table_from_json(const std::string& text);

/// Whether a hint calls itself a table.
bool is_table(const std::string& hint);

/// The JSON of a plan or a table, given that or the path of a file with it.
std::string read_hint(const std::string& text_or_path);

}  // namespace einforge::driver
