#pragma once

#include <string>
#include <vector>

namespace einforge::bench {

/// Ends with a line break. A cell that a spreadsheet would run as a formula gets a ' before it.
std::string csv_line(const std::vector<std::string>& cells);

struct CsvRecord {
  int line = 0;
  std::vector<std::string> cells;
};

/// Undoes csv_line(), and passes over empty records. The first record shows whether commas,
/// semicolons or tabs separate the cells.
std::vector<CsvRecord> parse_csv(const std::string& text, const std::string& origin);

}  // namespace einforge::bench
