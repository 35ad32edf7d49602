#include "aot/originals.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "einforge/tensor.h"
#include "runtime/view.h"
#include "support/settings.h"

namespace einforge::aot {
namespace {

namespace fs = std::filesystem;

/// Below this, a file and its mapping cost more than they save.
constexpr int64_t kLeastSpilledBytes = 1 << 20;

bool write_all(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

/// Null if the folder cannot take them. The file goes when the mapping does, or the process.
std::shared_ptr<void> spill_to(const fs::path& folder, std::span<const std::byte> bytes) {
  const int file = open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return nullptr;
  const size_t size = bytes.size();
  void* mapping =
      write_all(file, bytes) ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  if (mapping == MAP_FAILED) return nullptr;
  return {mapping, [size](void* start) { munmap(start, size); }};
}

std::shared_ptr<void> spill(std::span<const std::byte> bytes) {
  rlimit limit{};  // Writing past it would end the process.
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes.size() > limit.rlim_cur) return nullptr;
  if (const auto cache = settings::cache_dir()) {
    if (auto mapping = spill_to(*cache, bytes)) return mapping;
  }
  return spill_to(settings::variable("TMPDIR").value_or("/tmp"), bytes);
}

std::shared_ptr<void> keep(const DLTensor& value) {
  const auto dense_copy = [&] {
    const auto copy = std::make_shared<Tensor>(value.dtype, runtime::shape_of(value));
    runtime::copy_elements(value, *copy);
    return std::shared_ptr<void>(copy, copy->data<void>());
  };
  const int64_t bytes = runtime::dense_bytes(value);
  if (bytes < kLeastSpilledBytes) return dense_copy();
  const std::shared_ptr<void> copy = runtime::is_dense(value) ? nullptr : dense_copy();
  const std::byte* start = copy ? static_cast<std::byte*>(copy.get()) : runtime::address(value);
  if (auto mapping = spill({start, static_cast<size_t>(bytes)})) return mapping;
  return copy ? copy : dense_copy();
}

}  // namespace

Originals::Originals(std::span<const DLTensor> values,
                     const std::shared_ptr<const runtime::Constants>& prepared) {
  for (size_t i = 0; i < values.size(); ++i) {
    const DLTensor& value = values[i];
    void* in_use = prepared ? prepared->addresses()[i] : nullptr;
    const auto elements = in_use != nullptr ? std::shared_ptr<void>(prepared, in_use) : keep(value);
    const auto shape =
        std::make_shared<std::vector<int64_t>>(value.shape, value.shape + value.ndim);
    tensors_.push_back(
        {elements.get(), {kDLCPU, 0}, value.ndim, value.dtype, shape->data(), nullptr, 0});
    owners_.insert(owners_.end(), {elements, shape});
  }
}

}  // namespace einforge::aot
