#include "driver/code_cache.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "driver/version.h"
#include "ir/print.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/files.h"
#include "support/integer.h"
#include "support/log.h"
#include "support/settings.h"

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
    if (entry.starts_with(header(key, object))) {
      fs::last_write_time(path, fs::file_time_type::clock::now(), error);
      return object;
    }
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
    make_room(std::ssize(head) + std::ssize(body));
  } catch (const Error& problem) {
    if (!is_first_complaint_about(folder_)) return;
    warn(fmt::format("compiled code is not cached: {}. Set EINFORGE_CACHE_DIR to a writable folder",
                     problem.what()));
  }
}

std::vector<fs::directory_entry> CodeCache::entries() const {
  std::vector<fs::directory_entry> found;
  if (!fs::exists(folder_)) return found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const fs::path extension = entry.path().extension();
    if (extension == kExtension || extension == kTextExtension ||
        extension == AtomicFile::kPartialExtension) {
      found.push_back(entry);
    }
  }
  return found;
}

/// Listing a large folder costs more than a compile. So all processes append a byte to one file for
/// each block that they write, and whoever finds it long does the listing.
void CodeCache::make_room(int64_t added_bytes) const {
  constexpr int64_t kBlock = 4096;
  const int64_t most = settings::cache_bytes() / kBlock;
  const int64_t slack = most / 16;
  const fs::path tally = folder_.string() + ".tally";
  std::ofstream(tally, std::ios::app) << std::string(ceil_div(added_bytes, kBlock), '.');
  std::error_code error;
  // Without a tally, its size is the largest there is.
  if (std::cmp_less(fs::file_size(tally, error), slack)) return;
  fs::resize_file(tally, 0, error);

  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> files;
  try {
    for (const fs::directory_entry& entry : entries()) {
      const auto bytes = static_cast<int64_t>(entry.file_size(error));
      if (!error)
        files.emplace_back(entry.last_write_time(error), ceil_div(bytes, kBlock), entry.path());
    }
  } catch (const fs::filesystem_error& problem) {
    fail("cannot list '{}': {}", folder_.string(), problem.code().message());
  }
  std::ranges::sort(files, std::greater{});
  for (int64_t kept = 0; const auto& [time, blocks, path] : files) {
    if ((kept += blocks) > most - slack) fs::remove(path, error);
  }
}

int64_t CodeCache::clear() const {
  int64_t removed = 0;
  try {
    for (const fs::directory_entry& entry : entries()) removed += fs::remove(entry.path()) ? 1 : 0;
  } catch (const fs::filesystem_error& problem) {
    fail("cannot empty '{}': {}", folder_.string(), problem.code().message());
  }
  return removed;
}

}  // namespace einforge::driver
