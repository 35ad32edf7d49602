#include "devices/cuda/kits.h"

#include <fmt/format.h>

#include <string_view>

#include "support/profiles.h"

namespace einforge::devices {
namespace {

/// How one maker spells the same host program.
struct Names {
  std::string_view header;
  std::string_view function, type;  ///< Prefixes.
  std::string_view success;
  std::string_view buffer, module, kernel;  ///< Types.
  std::string_view allocate, release, launch;
  std::string_view start;    ///< Statements that choose the first device.
  std::string_view explain;  ///< Statements that set `name` from `status`.
  std::string_view reserve;  ///< Statements that may set `dynamic_bytes`.
};

constexpr std::string_view kHeader = R"(#pragma once

#include <{header}>

class Device {{
 public:
  using Buffer = {buffer};

  Device() {{
    check({f}Init(0), "starting the driver");
{start}
    check({f}ModuleLoad(&module_, "{binary}"), "loading {binary}");
  }}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() {{
    for (Buffer buffer : buffers_) (void){release}(buffer);
    (void){f}ModuleUnload(module_);
  }}

  Buffer allocate(size_t bytes) {{
    Buffer buffer{{}};
    check({allocate}(&buffer, bytes), "allocating memory");
    buffers_.push_back(buffer);
    return buffer;
  }}

  void upload(Buffer to, const void* from, size_t bytes) {{
    check({f}MemcpyHtoD(to, const_cast<void*>(from), bytes), "copying to the device");
  }}

  void download(void* to, Buffer from, size_t bytes) {{
    check({f}MemcpyDtoH(to, from, bytes), "copying from the device");
  }}

  void launch(const Launch& launch, const std::vector<Buffer>& buffers) {{
    {kernel} kernel{{}};
    check({f}ModuleGetFunction(&kernel, module_, launch.kernel), launch.kernel);
    std::vector<void*> parameters;
    for (const Buffer& buffer : buffers) parameters.push_back(const_cast<Buffer*>(&buffer));
    for (const Scalar& scalar : launch.scalars) {{
      parameters.push_back(const_cast<uint64_t*>(&scalar.bits));
    }}
    unsigned dynamic_bytes = 0;
{reserve}    const auto& blocks = launch.blocks;
    const auto& threads = launch.threads;
    check({launch}(kernel, blocks[0], blocks[1], blocks[2],
              threads[0], threads[1], threads[2], dynamic_bytes, nullptr, parameters.data(), nullptr),
          launch.kernel);
  }}

 private:
  static void check(decltype({success}) status, const std::string& what) {{
    if (status == {success}) return;
{explain}
    throw std::runtime_error(what + ": " + (name != nullptr ? name : "an unknown error"));
  }}

  {module} module_{{}};
  std::vector<Buffer> buffers_;
}};
)";

constexpr std::string_view kContext = R"(    {t}device device{{}};
    {t}context context{{}};
    check({f}DeviceGet(&device, 0), "finding a device");
    check({f}DevicePrimaryCtxRetain(&context, device), "starting the device");
    check({f}CtxSetCurrent(context), "starting the device");)";

constexpr std::string_view kExplain = R"(    const char* name = nullptr;
    {f}GetErrorName(status, &name);)";

constexpr std::string_view kReserve =
    R"(    if (launch.shared_bytes > {}) {{  // Up to that, a kernel declares its own arrays.
      dynamic_bytes = static_cast<unsigned>(launch.shared_bytes);
      check(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               static_cast<int>(dynamic_bytes)),
            launch.kernel);
    }}
)";

/// How one maker's project is built.
struct Tools {
  std::string_view source, binary;
  std::string_view variables;
  std::string_view host_flags, libraries;
  std::string_view compile;
};

constexpr std::string_view kRules = R"(ARCH ?= {arch}
{variables}

main.exe: main.cpp device.hpp {binary}
	$(CXX) -std=c++17 -O2 $(CXXFLAGS) {host_flags} main.cpp -o $@ $(LDFLAGS) {libraries}

{binary}: {source}
	{compile} {source} -o $@
)";

HostKit kit(const Names& names, const Tools& tools, const std::string& arch) {
  using fmt::arg;
  const auto spelled = [&](std::string_view statements) {
    return fmt::format(fmt::runtime(statements), arg("f", names.function), arg("t", names.type));
  };
  return {.kernel_file = std::string(tools.source),
          .header = fmt::format(fmt::runtime(kHeader), arg("header", names.header),
                                arg("f", names.function), arg("success", names.success),
                                arg("buffer", names.buffer), arg("module", names.module),
                                arg("kernel", names.kernel), arg("allocate", names.allocate),
                                arg("release", names.release), arg("launch", names.launch),
                                arg("start", spelled(names.start)),
                                arg("explain", spelled(names.explain)),
                                arg("reserve", names.reserve), arg("binary", tools.binary)),
          .rules = fmt::format(fmt::runtime(kRules), arg("arch", arch), arg("source", tools.source),
                               arg("binary", tools.binary), arg("variables", tools.variables),
                               arg("host_flags", tools.host_flags),
                               arg("libraries", tools.libraries), arg("compile", tools.compile)),
          .products = {"main.exe", std::string(tools.binary)}};
}

}  // namespace

HostKit cuda_kit(const std::string& arch) {
  const std::string reserve = fmt::format(fmt::runtime(kReserve), kCudaStaticSharedBytes);
  return kit(
      {"cuda.h", "cu", "CU", "CUDA_SUCCESS", "CUdeviceptr", "CUmodule", "CUfunction", "cuMemAlloc",
       "cuMemFree", "cuLaunchKernel", kContext, kExplain, reserve},
      {.source = "kernels.cu",
       .binary = "kernels.fatbin",
       .variables = "CUDA_HOME ?= /usr/local/cuda\nNVCC ?= $(CUDA_HOME)/bin/nvcc",
       .host_flags = "-I$(CUDA_HOME)/include",
       .libraries = "-L$(CUDA_HOME)/lib64/stubs -lcuda",
       .compile =
           arch.ends_with('a')  // -arch would add PTX for later chips, which lack its instructions.
               ? "$(NVCC) -std=c++17 -gencode arch=$(ARCH:sm_%=compute_%),code=$(ARCH) -fatbin"
               : "$(NVCC) -std=c++17 -arch=$(ARCH) -fatbin"},
      arch);
}

HostKit hip_kit(const std::string& arch) {
  return kit({"hip/hip_runtime_api.h", "hip", "", "hipSuccess", "hipDeviceptr_t", "hipModule_t",
              "hipFunction_t", "hipMalloc", "hipFree", "hipModuleLaunchKernel",
              R"(    check(hipSetDevice(0), "finding a device");)",
              "    const char* name = hipGetErrorName(status);"},
             {.source = "kernels.hip",
              .binary = "kernels.co",
              .variables = "ROCM_PATH ?= /opt/rocm\nHIPCC ?= $(ROCM_PATH)/bin/hipcc",
              .host_flags = "-D__HIP_PLATFORM_AMD__ -I$(ROCM_PATH)/include",
              .libraries = "-L$(ROCM_PATH)/lib -Wl,-rpath,$(ROCM_PATH)/lib -lamdhip64",
              .compile = "$(HIPCC) -std=c++17 -O3 --genco --offload-arch=$(ARCH)"},
             arch);
}

HostKit musa_kit(const std::string& arch) {
  return kit(
      {"musa.h", "mu", "MU", "MUSA_SUCCESS", "MUdeviceptr", "MUmodule", "MUfunction", "muMemAlloc",
       "muMemFree", "muLaunchKernel", kContext, kExplain},
      {.source = "kernels.mu",
       .binary = "kernels.mubin",
       .variables = "MUSA_HOME ?= /usr/local/musa\nMCC ?= $(MUSA_HOME)/bin/mcc",
       .host_flags = "-I$(MUSA_HOME)/include",
       .libraries = "-L$(MUSA_HOME)/lib -Wl,-rpath,$(MUSA_HOME)/lib -lmusa",
       .compile = "$(MCC) -std=c++17 -O2 -mtgpu -x musa --cuda-device-only --offload-arch=$(ARCH)"},
      arch);
}

}  // namespace einforge::devices
