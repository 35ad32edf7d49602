#include "driver/backend.h"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "devices/builtin.h"
#include "support/ascii.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/settings.h"
#include "support/suggest.h"

namespace einforge::driver {
namespace {

using Vendor = std::shared_ptr<const device::Backend>;

struct Own {
  std::string_view name;
  Built (*build)(const Job& job);
  Vendor (*make_vendor)() = nullptr;
};

constexpr auto kOwn = std::to_array<Own>({
    {"cpu", build_for_cpu},
    {"interpreter", build_for_interpreter},
    {"emulator", build_for_emulator},
    {"cuda", build_for_device, [] { return devices::cuda_backend(); }},
    {"hip", build_for_device, [] { return devices::hip_backend(); }},
    {"opencl", build_for_device, [] { return devices::opencl_backend(); }},
    {"vulkan", build_for_device, [] { return devices::vulkan_backend(); }},
    {"hlsl", build_for_device, [] { return devices::hlsl_backend(); }},
    {"sycl", build_for_device, [] { return devices::sycl_backend(); }},
    {"metal", build_for_device, [] { return devices::metal_backend(); }},
    {"musa", build_for_device, [] { return devices::musa_backend(); }},
    {"android", build_for_cpu},
    {"ipu", build_for_device, [] { return devices::ipu_backend(); }},
});

struct Alias {
  std::string_view name, own;
  std::string_view maker, hardware;
  std::optional<int> threads;
};

// In Antares, c-mcpu_avx512 means the host's own instruction set, which `cpu` always uses. Code for
// Android is meant for another machine, so it assumes nothing of the device that is here.
constexpr auto kAliases = std::to_array<Alias>({
    {.name = "c-scpu", .own = "cpu", .threads = 1},
    {"c-mcpu", "cpu"},
    {"c-mcpu_avx512", "cpu"},
    {"c-mcpu_android", "android"},
    {"c-cuda", "cuda"},
    {"c-cuda_win64", "cuda"},
    {"c-rocm", "hip"},
    {"c-rocm_win64", "hip"},
    {"c-hlsl_win64", "hlsl"},
    {"c-hlsl_xbox", "hlsl"},
    {"c-ocl_amdgpu", "opencl", "advanced micro devices"},
    {"c-ocl_nvidia", "opencl", "nvidia"},
    {"c-ocl_intel", "opencl", "intel"},
    {.name = "c-ocl_android", .own = "opencl", .hardware = "generic"},
    {"c-sycl_intel", "sycl", "intel"},
    {"c-sycl_cuda", "sycl", "nvidia"},
    {"c-ipu", "ipu"},
});

/// Makes each Backend when it is first asked for, and keeps it for good.
class Registry {
 public:
  /// It is never destroyed, since drivers may be gone by the time that statics are.
  static Registry& instance() {
    static auto& registry = *new Registry;
    return registry;
  }

  void add(Vendor vendor) {
    if (!vendor) fail("expected a backend to register, got null");
    const std::string name = vendor->name();
    if (name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
      fail("expected a backend's name of lower-case letters, digits, '_' and '-', got '{:.80}'",
           name);
    }
    const std::scoped_lock lock(mutex_);
    if (std::ranges::count(known_names(), name) != 0) fail("there is a backend '{}' already", name);
    registered_.push_back(name);
    keep(name, {.build = build_for_device, .vendor = std::move(vendor)});
  }

  std::vector<std::string> names() {
    const std::scoped_lock lock(mutex_);
    load_libraries();
    return known_names();
  }

  const Backend& find(std::string_view given) {
    const std::string name = lower_case(given);
    const std::scoped_lock lock(mutex_);
    if (const auto made = made_.find(name); made != made_.end()) return made->second;
    if (const size_t colon = name.find(':'); colon != std::string::npos) {
      return keep(name, numbered(find(given.substr(0, colon)), given.substr(colon + 1)));
    }
    if (const auto* own = std::ranges::find(kOwn, name, &Own::name); own != kOwn.end()) {
      return keep(name, {.build = own->build,
                         .vendor = own->make_vendor != nullptr ? own->make_vendor() : nullptr,
                         .is_android = name == "android"});
    }
    if (const auto* alias = std::ranges::find(kAliases, name, &Alias::name);
        alias != kAliases.end()) {
      const Backend& own = find(alias->own);
      return keep(name, {name, own.build, alias->threads, own.vendor, std::nullopt, own.name,
                         alias->maker, alias->hardware, name.ends_with("_android")});
    }
    const std::vector<std::string> known = names();
    if (made_.contains(name)) return made_.at(name);
    fail("unknown backend '{:.80}' (there are {}){}", given, fmt::join(known, ", "),
         did_you_mean(given, known));
  }

 private:
  static Backend numbered(Backend backend, std::string_view digits) {
    if (!backend.vendor) fail("the backend '{}' has no devices to choose from", backend.name);
    const int number = exact_number<int>(digits).value_or(-1);
    if (number < 0) {
      fail("expected a device's number after '{}:', got '{:.80}'", backend.name, digits);
    }
    backend.device = number;
    return backend;
  }

  const Backend& keep(const std::string& name, Backend backend) {
    auto& [key, kept] = *made_.emplace(name, std::move(backend)).first;
    kept.name = key;
    return kept;
  }

  [[nodiscard]] std::vector<std::string> known_names() const {
    std::vector<std::string> names;
    for (const Own& own : kOwn) names.emplace_back(own.name);
    names.insert(names.end(), registered_.begin(), registered_.end());
    for (const Alias& alias : kAliases) names.emplace_back(alias.name);
    return names;
  }

  void load_libraries() {
    for (const std::filesystem::path& path : settings::backend_libraries()) {
      void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own.
      if (library == nullptr) fail("EINFORGE_BACKENDS: {}", dlerror());
      if (loaded_.contains(library)) continue;
      void* entry = dlsym(library, "einforge_register_backends");
      if (entry == nullptr) {
        fail("EINFORGE_BACKENDS: '{}' has no function einforge_register_backends", path.string());
      }
      try {
        reinterpret_cast<void (*)()>(entry)();
      } catch (const std::exception& problem) {
        fail("EINFORGE_BACKENDS: '{}': {}", path.string(), problem.what());
      }
      loaded_.insert(library);
    }
  }

  std::recursive_mutex mutex_;  ///< A library registers while it is being loaded.
  std::map<std::string, Backend> made_;
  std::vector<std::string> registered_;
  std::set<void*> loaded_;
};

}  // namespace

bool Backend::plans() const { return build != build_for_interpreter; }
bool Backend::emulates() const { return build == build_for_emulator; }

std::vector<std::reference_wrapper<const Backend>> backends() {
  std::vector<std::reference_wrapper<const Backend>> all;
  for (const std::string& name : Registry::instance().names()) all.emplace_back(find_backend(name));
  return all;
}

const Backend& find_backend(std::string_view name) { return Registry::instance().find(name); }

}  // namespace einforge::driver

namespace einforge::device {

void register_backend(std::shared_ptr<const Backend> backend) {
  driver::Registry::instance().add(std::move(backend));
}

}  // namespace einforge::device
