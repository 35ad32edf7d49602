#include "driver/code_cache.h"

#include <fmt/ranges.h>

#include <mutex>
#include <set>
#include <system_error>

#include "driver/version.h"
#include "ir/print.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"

namespace einforge::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".einforge";
constexpr std::string_view kTextExtension = ".einforge-text";
constexpr size_t kMaxEntryBytes = size_t{1} << 30;

/// An entry's first line. It holds the key, so an entry under another's name counts as damaged.
std::string header(std::string_view key, std::string_view object) {
  return fmt::format("einforge code {} {}\n", key, digest(object));
}

/// Entries are run as code, so a folder that we make is for its owner alone.
void create_private_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) fail("cannot create '{}': {}", folder.string(), error.message());
}

bool is_first_complaint_about(const fs::path& folder) {
  static std::mutex mutex;
  static std::set<fs::path> folders;
  const std::scoped_lock lock(mutex);
  return folders.insert(folder).second;
}

}  // namespace

std::string CodeCache::key(const std::vector<ir::Function>& functions, const Machine& machine) {
  std::string text =
      fmt::format("{}\n{} {} {} {} {}\n", code_generator_version(), machine.triple, machine.cpu,
                  machine.isa, machine.vector_bytes, fmt::join(machine.features, ","));
  for (const ir::Function& function : functions) {
    text += fmt::format("{} {}\n", function.name, digest(ir::canonical_text(function)));
  }
  return digest(text);
}

std::optional<std::string> CodeCache::load(const std::string& key) const {
  const fs::path path = folder_ / (key + std::string(kExtension));
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return std::nullopt;
  try {
    const std::string entry = read_file(path, kMaxEntryBytes);
    std::string object = entry.substr(entry.find('\n') + 1);
    if (entry.starts_with(header(key, object))) return object;
    inform(fmt::format("cache: '{}' is damaged, and will be rebuilt", path.string()));
  } catch (const Error& problem) {
    inform(fmt::format("cache: {}", problem.what()));
  }
  return std::nullopt;
}

void CodeCache::store(const std::string& key, std::string_view object) const {
  write(folder_ / (key + std::string(kExtension)), header(key, object), object);
}

fs::path CodeCache::store_text(std::string_view text) const {
  const fs::path path = folder_ / (digest(text).substr(0, 16) + std::string(kTextExtension));
  write(path, "", text);
  std::error_code error;
  return fs::absolute(path, error);
}

void CodeCache::write(const fs::path& path, std::string_view head, std::string_view body) const {
  try {
    create_private_folder(folder_);
    // AtomicFile would write through a link or wait on a pipe, and neither is an entry.
    std::error_code error;
    const fs::file_status old = fs::symlink_status(path, error);
    if (fs::exists(old) && !fs::is_regular_file(old)) fs::remove(path, error);
    AtomicFile file(path);
    file.write(head);
    file.write(body);
    file.commit();
  } catch (const Error& problem) {
    if (!is_first_complaint_about(folder_)) return;
    warn(fmt::format("compiled code is not cached: {}. Set EINFORGE_CACHE_DIR to a writable folder",
                     problem.what()));
  }
}

int64_t CodeCache::clear() const {
  int64_t removed = 0;
  try {
    if (!fs::exists(folder_)) return 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      const fs::path extension = entry.path().extension();
      if (extension != kExtension && extension != kTextExtension &&
          extension != AtomicFile::kPartialExtension) {
        continue;
      }
      if (fs::remove(entry.path())) ++removed;
    }
  } catch (const fs::filesystem_error& problem) {
    fail("cannot empty '{}': {}", folder_.string(), problem.code().message());
  }
  return removed;
}

}  // namespace einforge::driver
