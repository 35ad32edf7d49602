#pragma once

// Numbers and tables for a terminal.

#include <string>
#include <string_view>
#include <vector>

namespace einforge::bench {

using Cells = std::vector<std::string>;

/// `alignment` has a '<' or a '>' for each column. A row may have fewer cells than that.
std::string format_table(const std::vector<Cells>& rows, std::string_view alignment);

/// Three digits and a unit: "41.0 µs".
std::string format_seconds(double seconds);

/// In thousands of millions, with at least three digits.
std::string format_giga(double value);

}  // namespace einforge::bench
