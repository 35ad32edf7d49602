#pragma once

// `tune`, `records` and `clean`.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/program.h"

namespace einforge::cli {

struct TuneOptions {
  static constexpr double kDefaultSeconds = 15;

  ProgramOptions program;
  std::optional<double> seconds;
  std::optional<int64_t> trials;
  std::optional<double> run_timeout;
  std::string size;  ///< NAME=V1,V2,...
  std::string output;
  std::string curve;
  bool skips_records = false;
};

void tune_program(const TuneOptions& options, const Target& target);

/// "1.25 ms".
std::string duration_text(double seconds);

/// Refuses to go on without a cache folder.
std::filesystem::path records_path();
void list_records();
void export_records(const std::filesystem::path& path);
/// Each file is an export or another records file. The faster of two records is kept.
void import_records(const std::vector<std::string>& paths);

void clean(bool removes_records);

}  // namespace einforge::cli
