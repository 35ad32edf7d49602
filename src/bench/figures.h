#pragma once

// What a plot shows, as JSON for python/_einforge_command/plot.py, which only draws it.

#include <filesystem>
#include <string>
#include <vector>

namespace einforge::bench {

/// With one result, einforge's speed-ups over its other contenders. With more, those of each later
/// result over the first.
std::string speedups_figure(const std::vector<std::filesystem::path>& paths);

/// A panel for each result, instruction set and number of threads.
std::string roofline_figure(const std::vector<std::filesystem::path>& paths);

/// From the files that `einforge tune --curve` writes.
std::string curve_figure(const std::vector<std::filesystem::path>& paths);

}  // namespace einforge::bench
