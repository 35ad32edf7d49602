#include "devices/sycl/device.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "devices/sycl/compiler.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/files.h"
#include "support/settings.h"

namespace einforge::devices::sycl {
namespace {

/// Its functions, like the kernels', fail by throwing.
constexpr std::string_view kBridge = R"(#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <sycl/sycl.hpp>

namespace info = sycl::info::device;

static const std::vector<sycl::device>& all() {
  static const auto& devices = *new auto([] {
    auto found = sycl::device::get_devices();
    const auto lacks_pointers = [](auto& d) { return !d.has(sycl::aspect::usm_device_allocations); };
    found.erase(std::remove_if(found.begin(), found.end(), lacks_pointers), found.end());
    std::stable_partition(found.begin(), found.end(), [](auto& d) { return d.is_gpu(); });
    return found;
  }());
  return devices;
}

extern "C" {
int count_devices() { return all().size(); }

void describe(int number, char* name, char* maker, int64_t* facts) {
  const sycl::device& d = all()[number];
  std::snprintf(name, 256, "%s", d.get_info<info::name>().c_str());
  std::snprintf(maker, 256, "%s", d.get_info<info::vendor>().c_str());
  const uint64_t listed[] = {d.get_info<info::max_compute_units>(),
                             d.get_info<info::max_work_group_size>(), d.get_info<info::local_mem_size>(),
                             d.get_info<info::max_mem_alloc_size>(), d.has(sycl::aspect::fp64),
                             d.has(sycl::aspect::atomic64)};
  std::copy(std::begin(listed), std::end(listed), facts);
}

void* open_queue(int number) {
  const auto rethrow = [](sycl::exception_list errors) {
    for (const auto& error : errors) std::rethrow_exception(error);
  };
  return new sycl::queue(all()[number], rethrow, sycl::property::queue::in_order());
}

void* allocate(sycl::queue& queue, size_t bytes) { return sycl::aligned_alloc_device(64, bytes, queue); }
void finish(sycl::queue& queue) { queue.wait_and_throw(); }
void copy(sycl::queue& queue, void* to, const void* from, size_t bytes) { queue.memcpy(to, from, bytes); }
void release(sycl::queue& queue, void* memory) {
  queue.wait();
  sycl::free(memory, queue);
}
})";

/// Compiling takes seconds, so it is kept.
std::string bridge_bytes() {
  constexpr size_t kMostBytes = 64 << 20;
  const std::string text(kBridge);
  const auto root = settings::cache_dir();
  if (!root) return build_library(text);
  const std::filesystem::path path = *root / "sycl" / digest(compiler_version() + text);
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) {
    const std::string kept = read_file(path, kMostBytes);
    const size_t mark = digest("").size();
    if (kept.size() > mark && kept.starts_with(digest(kept.substr(mark)))) return kept.substr(mark);
  }
  const std::string bytes = build_library(text);
  try {
    std::filesystem::create_directories(path.parent_path(), ignored);
    write_scratch_file(path, digest(bytes) + bytes);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next process builds it again.
  }
  return bytes;
}

template <class Result, class... Arguments>
Result call(void* library, const std::string& name, Arguments... arguments) {
  void* function = dlsym(library, name.c_str());
  if (function == nullptr) fail("the SYCL source has no function '{}'", name);
  try {
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  } catch (const std::exception& problem) {
    fail("SYCL failed in {}: {}", name, problem.what());
  }
}

class Kernels final : public device::Module {
 public:
  Kernels(void* queue, const device::Source& source, const std::string& binary)
      : queue_(queue), library_(load_library(binary)), kernels_(source.kernels) {}

  void launch(size_t kernel, const std::array<int64_t, 3>& blocks, std::span<void* const> buffers,
              std::span<const uint64_t> scalars, device::Stream /*stream*/) const override {
    call<void>(library_, kernels_.at(kernel).name, queue_, blocks.data(), buffers.data(),
               scalars.data());
  }

 private:
  void* queue_;
  void* library_;
  std::vector<device::KernelInfo> kernels_;
};

class Device final : public device::Device {
 public:
  Device(void* bridge, int number)
      : bridge_(bridge), number_(number), queue_(call<void*>(bridge, "open_queue", number)) {
    std::array<char, 256> name{};
    std::array<char, 256> maker{};
    std::array<int64_t, 6> facts{};
    call<void>(bridge, "describe", number, name.data(), maker.data(), facts.data());
    const auto [processors, threads, shared_bytes, buffer_bytes, has_float64, has_wide_atomics] =
        facts;
    maker_ = maker.data();
    profile_ = {.name = name.data(),
                .arch = "sycl",
                .processors = static_cast<int>(processors),
                .threads_per_block = static_cast<int>(std::min<int64_t>(threads, 1024)),
                // DPC++ counts the threads of a launch in an int.
                .blocks = {(1 << 21) - 1, 65535, 65535},
                .shared_bytes_per_block = shared_bytes - 16,
                .buffer_bytes = buffer_bytes,
                .features = {"int64", "narrow", "vectors", "fma"}};
    if (has_float64 != 0) profile_.features.insert("float64");
    if (has_wide_atomics != 0) profile_.features.insert("atomic.int64");
  }

  [[nodiscard]] const device::Profile& profile() const override { return profile_; }
  [[nodiscard]] std::string maker() const override { return maker_; }
  [[nodiscard]] DLDevice id() const override { return {kDLOneAPI, number_}; }
  [[nodiscard]] bool has_addresses() const override { return true; }

  void* allocate(int64_t bytes) override {
    void* memory = call<void*>(bridge_, "allocate", queue_, bytes);
    if (memory == nullptr)
      fail("{} is out of memory: it has no room for {} bytes", profile_.name, bytes);
    return memory;
  }

  void release(void* memory) noexcept override {
    try {
      call<void>(bridge_, "release", queue_, memory);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call reports it.
    }
  }

  void upload(void* to, const void* from, int64_t bytes, device::Stream stream) override {
    call<void>(bridge_, "copy", queue_, to, from, bytes);
    synchronize(stream);
  }
  void download(void* to, void* from, int64_t bytes, device::Stream stream) override {
    upload(to, from, bytes, stream);
  }
  void copy(void* to, void* from, int64_t bytes, device::Stream /*stream*/) override {
    call<void>(bridge_, "copy", queue_, to, from, bytes);
  }
  void synchronize(device::Stream /*stream*/) override { call<void>(bridge_, "finish", queue_); }

  std::unique_ptr<device::Module> load(const device::Source& source,
                                       const std::string& binary) override {
    return std::make_unique<Kernels>(queue_, source, binary);
  }

 private:
  void* bridge_;
  int number_;
  void* queue_;
  std::string maker_;
  device::Profile profile_;
};

}  // namespace

std::vector<std::shared_ptr<device::Device>> open_devices() {
  void* bridge = load_library(bridge_bytes());
  const int count = call<int>(bridge, "count_devices");
  if (count == 0)
    fail(
        "SYCL has no device. Install the driver of one or, for the CPU, conda-forge's "
        "intel-opencl-rt, whose lib folder may have to be in LD_LIBRARY_PATH.");
  std::vector<std::shared_ptr<device::Device>> devices;
  for (int number = 0; number < count; ++number)
    devices.push_back(std::make_shared<Device>(bridge, number));
  return devices;
}

}  // namespace einforge::devices::sycl
