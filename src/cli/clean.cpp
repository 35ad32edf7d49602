// The `clean` command.

#include "cli/tuning.h"
#include "driver/code_cache.h"
#include "support/error.h"
#include "support/settings.h"

namespace einforge::cli {

namespace fs = std::filesystem;

void clean(bool removes_records) {
  const std::string records = records_path();
  const driver::CodeCache cache(settings::cache_dir().value());
  fmt::print("Removed {} files from {}\n", cache.clear(), cache.folder().string());

  std::error_code error;
  if (!fs::exists(records, error)) return;
  if (!removes_records) {
    fmt::print("Kept the tuning records in {}; `einforge clean --records` removes them\n", records);
    return;
  }
  // SQLite would play a journal that was left behind into the next file of this name.
  for (const char* ending : {"", "-journal", "-wal", "-shm"}) {
    fs::remove(records + ending, error);
    if (error) fail("cannot remove '{}{}': {}", records, ending, error.message());
  }
  fmt::print("Removed the tuning records in {}\n", records);
}

}  // namespace einforge::cli
