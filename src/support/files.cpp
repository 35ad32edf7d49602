#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "support/error.h"

namespace einforge {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_to(std::string_view action, const fs::path& path, int error) {
  fail("cannot {} '{}': {}", action, path.string(), std::generic_category().message(error));
}

/// The standard stream that goes to `path`, if one does.
std::FILE* stream_to(const fs::path& path) {
  struct stat named{};
  if (stat(path.c_str(), &named) != 0) return nullptr;
  for (std::FILE* stream : {stdout, stderr}) {
    struct stat open{};
    if (fstat(fileno(stream), &open) == 0 && open.st_dev == named.st_dev &&
        open.st_ino == named.st_ino) {
      return stream;
    }
  }
  return nullptr;
}

}  // namespace

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  if (!file_) refuse_to("read", path_, errno);
}

size_t InputFile::read(std::span<char> into) {
  const size_t count = std::fread(into.data(), 1, into.size(), file_.get());
  if (std::ferror(file_.get()) != 0) refuse_to("read", path_, errno);
  return count;
}

std::string read_file(const fs::path& path, size_t most) {
  InputFile file(path);
  std::string bytes;
  std::array<char, 16384> piece{};
  while (const size_t count = file.read(piece)) {
    bytes.append(piece.data(), count);
    if (bytes.size() > most) fail("'{}' is longer than the limit of {} bytes", path.string(), most);
  }
  return bytes;
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  // Replacing the file behind /dev/stdout would lose whatever else is written there.
  if (std::FILE* stream = stream_to(path_)) {
    std::fflush(stream);
    file_.reset(fdopen(fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0), "wb"));
    if (!file_) refuse(errno);
    return;
  }
  std::error_code error;
  const fs::file_status old = fs::status(path_, error);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    file_.reset(std::fopen(path_.c_str(), "wbe"));
    if (!file_) refuse(errno);
    return;
  }
  target_ = fs::weakly_canonical(path_, error);
  if (error) refuse(error.value());
  std::random_device random;
  partial_ = target_.parent_path() /
             fmt::format(".einforge-{:08x}{:08x}{}", random(), random(), kPartialExtension);
  file_.reset(std::fopen(partial_.c_str(), "wbxe"));
  if (!file_) refuse(errno);
  if (fs::exists(old)) fs::permissions(partial_, old.permissions(), error);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (!partial_.empty()) fs::remove(partial_, ignored);
}

void AtomicFile::refuse(int error) const { refuse_to("write", path_, error); }

void AtomicFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) refuse(errno);
}

void AtomicFile::sync() {
  if (std::fflush(file_.get()) != 0) refuse(errno);
  if (!partial_.empty() && fsync(fileno(file_.get())) != 0) refuse(errno);
}

void AtomicFile::commit() {
  if (std::fclose(file_.release()) != 0) refuse(errno);
  if (!partial_.empty() && std::rename(partial_.c_str(), target_.c_str()) != 0) refuse(errno);
  partial_.clear();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.sync();
  file.commit();
}

void write_scratch_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace einforge
