// The `records` command.

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <iterator>
#include <tuple>

#include "cli/output.h"
#include "cli/tuning.h"
#include "support/error.h"
#include "tune/records.h"
#include "tune/records_json.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

using tune::Record;
using tune::Records;

/// Records may come from anyone, and their text goes to a terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 127; }, ' ');
  return text;
}

std::string date_of(const Record& record) {
  const auto time = static_cast<std::time_t>(record.time);
  std::tm date{};
  return gmtime_r(&time, &date) == nullptr ? "?" : fmt::format("{:%Y-%m-%d}", date);
}

std::string count_text(int64_t count) {
  return fmt::format("{} record{}", count, count == 1 ? "" : "s");
}

}  // namespace

fs::path records_path() {
  const auto path = Records::default_path();
  if (!path) fail("there is no cache folder, since neither HOME nor EINFORGE_CACHE_DIR is set");
  return *path;
}

void list_records() {
  const fs::path path = records_path();
  std::vector<Record> records = Records(path, Records::Mode::Read).all();
  std::ranges::sort(records, {}, [](const Record& r) { return std::tie(r.machine, r.summary); });
  const auto print_row = [](const auto&... cells) {
    fmt::print("  {:>10}  {:>8}  {:>6}  {:<10}  {}\n", cells...);
  };
  for (size_t i = 0; i < records.size(); ++i) {
    const Record& record = records[i];
    if (i == 0 || record.machine != records[i - 1].machine) {
      fmt::print("{}\n", printable(record.machine));
      print_row("time", "speed-up", "trials", "date", "group");
    }
    print_row(duration_text(record.seconds),
              fmt::format("{:.2f}", record.model_seconds / record.seconds), record.trials,
              date_of(record), printable(record.summary));
  }
  fmt::print("{} in {}\n", count_text(std::ssize(records)), path.string());
}

void export_records(const fs::path& path) {
  const fs::path source = records_path();
  if (std::error_code ignored; fs::equivalent(path, source, ignored)) {
    fail("'{}' is the records file itself; export to another", path.string());
  }
  const std::vector<Record> records = Records(source, Records::Mode::Read).all();
  write_file(path, tune::records_to_json(records));
  if (!is_standard_output(path)) {
    fmt::print("Exported {} to {}\n", count_text(std::ssize(records)), path.string());
  }
}

void import_records(const std::vector<std::string>& paths) {
  std::vector<Record> records;
  for (const std::string& path : paths) {
    std::ranges::move(tune::read_records(path), std::back_inserter(records));
  }
  const fs::path path = records_path();
  const int64_t stored =
      Records(path, Records::Mode::Write).store(records, tune::Overwrite::IfFaster);
  fmt::print("Stored {} of {} in {}{}\n", stored, count_text(std::ssize(records)), path.string(),
             stored < std::ssize(records) ? "; the rest were no faster than those there" : "");
}

}  // namespace einforge::cli
