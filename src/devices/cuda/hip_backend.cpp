#include "devices/builtin.h"
#include "devices/cuda/compilers.h"
#include "devices/cuda/gpu.h"
#include "devices/cuda/kits.h"
#include "devices/cuda/toolkits.h"
#include "support/error.h"
#include "support/library.h"
#include "support/profiles.h"

namespace einforge::devices {
namespace {

using Devices = std::vector<std::shared_ptr<device::Device>>;

/// Code that names none of the features in "gfx90a:sramecc+:xnack-" runs whichever are on.
std::optional<device::Profile> profile_for(std::string_view arch) {
  return amd_profile(arch.substr(0, arch.find(':')));
}

struct Driver : abi::HipDriver {
  Driver() : abi::HipDriver{} {
    library.bind(init, "hipInit");
    library.bind(error_name, "hipGetErrorName");
    library.bind(error_text, "hipGetErrorString");
    library.bind(take_last_error, "hipGetLastError");
    library.bind(count_devices, "hipGetDeviceCount");
    library.bind(properties, "hipGetDevicePropertiesR0600");
    library.bind(current_device, "hipGetDevice");
    library.bind(set_device, "hipSetDevice");
    library.bind(synchronize_device, "hipDeviceSynchronize");
    library.bind(synchronize_stream, "hipStreamSynchronize");
    library.bind(is_capturing, "hipStreamIsCapturing");
    library.bind(allocate, "hipMalloc");
    library.bind(release, "hipFree");
    library.bind(upload, "hipMemcpyHtoDAsync");
    library.bind(download, "hipMemcpyDtoHAsync");
    library.bind(copy, "hipMemcpyDtoDAsync");
    library.bind(load_module, "hipModuleLoadData");
    library.bind(unload_module, "hipModuleUnload");
    library.bind(find_function, "hipModuleGetFunction");
    library.bind(launch, "hipModuleLaunchKernel");
  }

  /// HIP also keeps the error, which another library would then take for its own.
  [[nodiscard]] std::string explain(abi::Status status) const {
    take_last_error();
    return fmt::format("{}, {}", error_name(status), error_text(status));
  }

  Library library{"HIP's runtime", rocm_files("amdhip64"),
                  "Install ROCm 6 or later for an AMD GPU, and set ROCM_PATH if it is not in "
                  "/opt/rocm."};
};

class HipGpu final : public Gpu {
 public:
  HipGpu(const Driver& driver, int ordinal) : Gpu(driver, {kDLROCM, ordinal}), hip_(driver) {}

  [[nodiscard]] std::string maker() const override { return "Advanced Micro Devices"; }

 private:
  [[nodiscard]] device::Profile measure() const override {
    abi::HipProperties own{};
    check(hip_.properties(&own, id().device_id), "describe itself");
    own.name.back() = own.arch.back() = '\0';
    const std::optional<device::Profile> typical = profile_for(own.arch.data());
    if (!typical) fail("HIP device {} is no AMD GPU: '{}'", id().device_id, own.arch.data());
    device::Profile profile = with_processors(*typical, own.processors);
    profile.name = own.name.front() != '\0' ? own.name.data() : profile.arch;
    profile.warp_size = own.warp_size;
    return profile;
  }

  int enter() override {
    int previous = 0;
    check(hip_.current_device(&previous), "be made current");
    if (previous != id().device_id) check(hip_.set_device(id().device_id), "be made current");
    return previous;
  }

  void leave(int previous) noexcept override {
    if (previous != id().device_id) hip_.set_device(previous);
  }

  [[nodiscard]] std::string explain(abi::Status status) const override {
    return hip_.explain(status);
  }

  /// Arrays of a fixed size may fill all of it.
  unsigned reserve_shared(void* /*function*/, int64_t /*bytes*/) override { return 0; }

  const Driver& hip_;
};

Devices open_devices() {
  static const auto& driver = *new Driver;
  if (const auto obstacle = driver.library.obstacle()) throw Error(*obstacle);
  int count = 0;
  abi::Status status = driver.init(0);
  if (status == abi::kSuccess) status = driver.count_devices(&count);
  if (status != abi::kSuccess) fail("HIP's runtime did not start: {}", driver.explain(status));
  if (count == 0) fail("HIP's runtime has no device");
  Devices devices;
  for (int i = 0; i < count; ++i) devices.push_back(std::make_shared<HipGpu>(driver, i));
  return devices;
}

class HipBackend final : public device::Backend, public Exporter {
 public:
  [[nodiscard]] std::string name() const override { return "hip"; }
  [[nodiscard]] device::Language language() const override { return {"hip"}; }

  [[nodiscard]] std::optional<device::Profile> architecture(std::string_view arch) const override {
    return profile_for(arch);
  }
  [[nodiscard]] device::Profile default_profile() const override { return named_profile("MI250"); }

  [[nodiscard]] std::string compiler() const override { return hiprtc_version(); }
  [[nodiscard]] std::string compile(const device::Source& source,
                                    const device::Profile& profile) const override {
    return compile_with_hiprtc(source.text, profile.arch);
  }

  [[nodiscard]] Devices devices() const override {
    static const auto& opened = *new Devices(open_devices());
    return opened;
  }

  [[nodiscard]] HostKit host_kit(const device::Source& /*source*/,
                                 const device::Profile& profile) const override {
    return hip_kit(profile.arch);
  }
};

}  // namespace

std::shared_ptr<const device::Backend> hip_backend() { return std::make_shared<HipBackend>(); }

}  // namespace einforge::devices
