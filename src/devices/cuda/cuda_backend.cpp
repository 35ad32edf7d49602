#include <array>
#include <mutex>

#include "devices/builtin.h"
#include "devices/cuda/compilers.h"
#include "devices/cuda/gpu.h"
#include "devices/cuda/kits.h"
#include "support/error.h"
#include "support/library.h"
#include "support/profiles.h"

namespace einforge::devices {
namespace {

using Devices = std::vector<std::shared_ptr<device::Device>>;

struct Driver : abi::CudaDriver {
  Driver() : abi::CudaDriver{} {
    library.bind(init, "cuInit");
    library.bind(version, "cuDriverGetVersion");
    library.bind(error_name, "cuGetErrorName");
    library.bind(error_text, "cuGetErrorString");
    library.bind(count_devices, "cuDeviceGetCount");
    library.bind(get_device, "cuDeviceGet");
    library.bind(device_name, "cuDeviceGetName");
    library.bind(device_attribute, "cuDeviceGetAttribute");
    library.bind(retain_primary_context, "cuDevicePrimaryCtxRetain");
    library.bind(push_context, "cuCtxPushCurrent_v2");
    library.bind(pop_context, "cuCtxPopCurrent_v2");
    library.bind(synchronize_device, "cuCtxSynchronize");
    library.bind(synchronize_stream, "cuStreamSynchronize");
    library.bind(is_capturing, "cuStreamIsCapturing");
    library.bind(allocate, "cuMemAlloc_v2");
    library.bind(release, "cuMemFree_v2");
    library.bind(upload, "cuMemcpyHtoDAsync_v2");
    library.bind(download, "cuMemcpyDtoHAsync_v2");
    library.bind(copy, "cuMemcpyDtoDAsync_v2");
    library.bind(load_module, "cuModuleLoadData");
    library.bind(unload_module, "cuModuleUnload");
    library.bind(find_function, "cuModuleGetFunction");
    library.bind(set_function_attribute, "cuFuncSetAttribute");
    library.bind(launch, "cuLaunchKernel");
  }

  [[nodiscard]] std::string explain(abi::Status status) const {
    const char* name = nullptr;
    const char* text = nullptr;
    if (error_name(status, &name) != abi::kSuccess || error_text(status, &text) != abi::kSuccess) {
      return fmt::format("CUDA error {}", status);
    }
    return fmt::format("{}, {}", name, text);
  }

  Library library{"NVIDIA's driver",
                  {"libcuda.so.1"},
                  "Install the driver for an NVIDIA GPU, from release 525 on."};
};

class CudaGpu final : public Gpu {
 public:
  CudaGpu(const Driver& driver, int ordinal) : Gpu(driver, {kDLCUDA, ordinal}), cuda_(driver) {
    check(cuda_.get_device(&device_, ordinal), "be opened");
  }

  [[nodiscard]] std::string maker() const override { return "NVIDIA"; }

 private:
  [[nodiscard]] int attribute(int which) const {
    int value = 0;
    check(cuda_.device_attribute(&value, which, device_), "describe itself");
    return value;
  }

  [[nodiscard]] device::Profile measure() const override {
    std::string arch = fmt::format("sm_{}{}", attribute(abi::kMajor), attribute(abi::kMinor));
    if (arch == "sm_90") arch += 'a';  // With the instructions that no later chip has.
    device::Profile profile = with_processors(nvidia_profile(arch).value_or(device::Profile{}),
                                              attribute(abi::kProcessors));
    std::array<char, 256> name{};
    check(cuda_.device_name(name.data(), name.size() - 1, device_), "describe itself");
    profile.name = name.data();
    profile.threads_per_processor = attribute(abi::kThreadsPerProcessor);
    profile.registers_per_processor = attribute(abi::kRegistersPerProcessor);
    profile.shared_bytes_per_block = attribute(abi::kSharedBytesPerBlock);
    profile.shared_bytes_per_processor = attribute(abi::kSharedBytesPerProcessor);
    // Data moves twice in a cycle. A device that shares the host's memory may report no clock.
    const double bits = 2e3 * attribute(abi::kMemoryKilohertz) * attribute(abi::kMemoryBusBits);
    if (bits > 0) profile.bytes_per_second = bits / 8;
    return profile;
  }

  /// The primary context is the one that CUDA's runtime API uses, and so PyTorch, CuPy and JAX. It
  /// takes much memory, so only a device that is used gets one.
  void* context() {
    const std::scoped_lock lock(context_mutex_);
    if (context_ == nullptr) {
      void* retained = nullptr;
      check(cuda_.retain_primary_context(&retained, device_), "start");
      context_ = retained;
    }
    return context_;
  }

  int enter() override {
    check(cuda_.push_context(context()), "be made current");
    return 0;
  }

  void leave(int /*previous*/) noexcept override {
    void* own = nullptr;
    cuda_.pop_context(&own);
  }

  [[nodiscard]] std::string explain(abi::Status status) const override {
    return cuda_.explain(status);
  }

  unsigned reserve_shared(void* function, int64_t bytes) override {
    if (bytes <= kCudaStaticSharedBytes) return 0;
    check(cuda_.set_function_attribute(function, abi::kDynamicSharedBytes, static_cast<int>(bytes)),
          fmt::format("give a kernel {} bytes of shared memory", bytes));
    return bytes;
  }

  const Driver& cuda_;
  int device_ = 0;
  std::mutex context_mutex_;
  void* context_ = nullptr;
};

Devices open_devices() {
  static const auto& driver = *new Driver;
  if (const auto obstacle = driver.library.obstacle()) throw Error(*obstacle);
  int count = 0;
  int version = 0;
  abi::Status status = driver.init(0);
  if (status == abi::kSuccess) status = driver.count_devices(&count);
  if (status == abi::kSuccess) status = driver.version(&version);
  if (status != abi::kSuccess) fail("NVIDIA's driver did not start: {}", driver.explain(status));
  if (count == 0) fail("NVIDIA's driver has no device");
  if (version < 12000) {
    fail("NVIDIA's driver is for CUDA {}.{}, and 12 is needed. Install release 525 or a later one",
         version / 1000, version % 1000 / 10);
  }
  Devices devices;
  for (int i = 0; i < count; ++i) devices.push_back(std::make_shared<CudaGpu>(driver, i));
  return devices;
}

class CudaBackend final : public device::Backend, public Exporter {
 public:
  [[nodiscard]] std::string name() const override { return "cuda"; }
  [[nodiscard]] device::Language language() const override { return {"cuda"}; }

  [[nodiscard]] std::optional<device::Profile> architecture(std::string_view arch) const override {
    return nvidia_profile(arch);
  }
  [[nodiscard]] device::Profile default_profile() const override { return named_profile("A100"); }

  [[nodiscard]] std::string compiler() const override { return nvrtc_version(); }
  [[nodiscard]] std::string compile(const device::Source& source,
                                    const device::Profile& profile) const override {
    return compile_with_nvrtc(source.text, profile.arch);
  }

  [[nodiscard]] Devices devices() const override {
    static const auto& opened = *new Devices(open_devices());
    return opened;
  }

  [[nodiscard]] HostKit host_kit(const device::Source& /*source*/,
                                 const device::Profile& profile) const override {
    return cuda_kit(profile.arch);
  }
};

}  // namespace

std::shared_ptr<const device::Backend> cuda_backend() { return std::make_shared<CudaBackend>(); }

}  // namespace einforge::devices
