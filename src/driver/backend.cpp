#include "driver/backend.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "support/error.h"
#include "support/suggest.h"

namespace einforge::driver {
namespace {

// In Antares, c-mcpu_avx512 means the host's own instruction set, which `cpu` always uses.
constexpr auto kBackends = std::to_array<Backend>({
    {"cpu", build_for_cpu},
    {"interpreter", build_for_interpreter},
    {"c-scpu", build_for_cpu, 1},
    {"c-mcpu", build_for_cpu},
    {"c-mcpu_avx512", build_for_cpu},
});

constexpr auto kDeviceBackends = std::to_array<std::string_view>(
    {"cuda",           "hip",          "opencl",       "vulkan",       "hlsl",
     "sycl",           "metal",        "musa",         "android",      "ipu",
     "c-mcpu_android", "c-cuda",       "c-cuda_win64", "c-rocm",       "c-rocm_win64",
     "c-hlsl_win64",   "c-hlsl_xbox",  "c-ocl_amdgpu", "c-ocl_nvidia", "c-ocl_intel",
     "c-ocl_android",  "c-sycl_intel", "c-sycl_cuda",  "c-ipu"});

}  // namespace

bool Backend::plans() const { return build == build_for_cpu; }

std::span<const Backend> backends() { return kBackends; }

const Backend& find_backend(std::string_view name) {
  const auto matches = [&](std::string_view known) {
    return std::ranges::equal(name, known,
                              [](unsigned char a, char b) { return std::tolower(a) == b; });
  };
  std::vector<std::string> names;
  for (const Backend& backend : kBackends) {
    if (matches(backend.name)) return backend;
    names.emplace_back(backend.name);
  }
  if (std::ranges::any_of(kDeviceBackends, matches)) {
    fail("backend '{}' is not available; this einforge has {}", name, fmt::join(names, ", "));
  }
  fail("unknown backend '{}' (there are {}){}", name, fmt::join(names, ", "),
       did_you_mean(name, names));
}

}  // namespace einforge::driver
