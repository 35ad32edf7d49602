// One library that stands in for NVIDIA's driver, NVRTC and cuBLAS, and for HIP and hiprtc. Its
// memory is out of the host's reach, and ends at a page that faults.

#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr size_t kMemory = 256 << 20;

struct Block {
  char* pages;
  size_t bytes;
};

std::map<void*, Block> blocks;
size_t used = 0;
thread_local int contexts = 0;
std::map<void*, unsigned> shared_limits;
void* last_stream = nullptr;

std::string setting(const char* name) { return std::getenv(name); }
bool is_amd() { return setting("MOCK_ARCH").starts_with("gfx"); }
bool lacks_context() { return !is_amd() && contexts == 0; }

template <class Work>
CUresult on_device(void* stream, const Work& work) {
  if (lacks_context()) return CUDA_ERROR_INVALID_CONTEXT;
  last_stream = stream;
  for (const auto& [start, block] : blocks)
    mprotect(block.pages, block.bytes, PROT_READ | PROT_WRITE);
  work();
  for (const auto& [start, block] : blocks) mprotect(block.pages, block.bytes, PROT_NONE);
  return CUDA_SUCCESS;
}

CUresult move(void* to, const void* from, size_t bytes, void* stream) {
  return on_device(stream, [&] { std::memcpy(to, from, bytes); });
}

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

template <class Value, class Given>
CUresult give(Value* place, Given value) {
  *place = static_cast<Value>(value);
  return CUDA_SUCCESS;
}

struct Program {
  std::string text, log, library;
};

template <class Element, class Sum = Element>
void multiply(bool turns_a, bool turns_b, int m, int n, int k, const void* alpha, const void* a,
              int lda, const void* b, int ldb, const void* beta, void* c, int ldc) {
  const auto at = [](const void* matrix, int i) -> Sum {
    return static_cast<const Element*>(matrix)[i];
  };
  const Sum kept = *static_cast<const Sum*>(beta);
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      Sum sum = 0;
      for (int l = 0; l < k; ++l)
        sum += at(a, turns_a ? l + (i * lda) : i + (l * lda)) *
               at(b, turns_b ? j + (l * ldb) : l + (j * ldb));
      Element& result = static_cast<Element*>(c)[i + (j * ldc)];
      result = (*static_cast<const Sum*>(alpha) * sum) + (kept == 0 ? 0 : kept * result);
    }
  }
}

}  // namespace

extern "C" {

void* mock_last_stream() { return last_stream; }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, 13000); }
CUresult cuGetErrorName(CUresult status, const char** name) {
  return give(name, status == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR");
}
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "from the mock"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::strncpy(name, "Mock GPU", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const int shared_bytes = (setting("MOCK_ARCH") == "sm_90" ? 228 : 164) << 10;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return give(value, setting("MOCK_ARCH")[3] - '0');
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return give(value, setting("MOCK_ARCH")[4] - '0');
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 108);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return give(value, 2048);
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return give(value, 65536);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return give(value, shared_bytes - 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return give(value, shared_bytes);
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return give(value, 1215000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return give(value, 5120);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return give(context, static_cast<void*>(&used));
}
CUresult cuCtxPushCurrent(CUcontext) { return give(&contexts, contexts + 1); }
CUresult cuCtxSetCurrent(CUcontext) { return give(&contexts, 1); }
CUresult cuCtxPopCurrent(CUcontext*) { return give(&contexts, contexts - 1); }
int mock_whole_waits = 0;
void* mock_captured_stream = nullptr;
CUresult cuStreamSynchronize(CUstream) {
  return lacks_context() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
  ++mock_whole_waits;
  return cuStreamSynchronize(nullptr);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* state) {
  return give(state, static_cast<CUstreamCaptureStatus>(stream == mock_captured_stream));
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (lacks_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const size_t page = getpagesize();
  const size_t whole = (bytes + page - 1) / page * page;
  if (whole > kMemory - used) return CUDA_ERROR_OUT_OF_MEMORY;
  used += whole;
  auto* pages = static_cast<char*>(
      mmap(nullptr, whole + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, whole, PROT_WRITE);
  std::memset(pages, 0xff, whole);
  mprotect(pages, whole, PROT_NONE);
  char* start = pages + ((whole - bytes) / 256 * 256);
  blocks[start] = {pages, whole};
  return give(address, reinterpret_cast<CUdeviceptr>(start));
}

CUresult cuMemFree(CUdeviceptr address) {
  const Block block = blocks.at(pointer(address));
  munmap(block.pages, block.bytes + getpagesize());
  blocks.erase(pointer(address));
  return give(&used, used - block.bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return move(pointer(to), from, bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return move(to, pointer(from), bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return move(pointer(to), pointer(from), bytes, stream);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return move(pointer(to), from, bytes, nullptr);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return move(to, pointer(from), bytes, nullptr);
}

/// An image is the name of a shared library.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  void* library = dlopen(static_cast<const char*>(image), RTLD_NOW);
  return library != nullptr ? give(module, library) : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuModuleLoad(CUmodule* module, const char* file) {
  return cuModuleLoadData(module, std::filesystem::absolute(file).c_str());
}
CUresult cuModuleUnload(CUmodule) { return cuCtxSynchronize(); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  void* found = dlsym(module, (std::string("launch_") + name).c_str());
  return found != nullptr ? give(function, found) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return give(&shared_limits[function], value);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned x, unsigned y, unsigned z, unsigned shared_bytes, CUstream stream,
                        void** parameters, void**) {
  if (x * y * z > 1024 || shared_bytes > shared_limits[function] || grid_y > 65535)
    return CUDA_ERROR_INVALID_VALUE;
  const unsigned shape[] = {grid_x, grid_y, grid_z, x, y, z};
  return on_device(stream, [&] {
    reinterpret_cast<void (*)(const unsigned*, void**)>(function)(shape, parameters);
  });
}

int nvrtcVersion(int* major, int* minor) { return give(major, 13) | give(minor, 99); }
const char* nvrtcGetErrorString(int) { return "an error from the mock"; }
int nvrtcGetNumSupportedArchs(int* count) { return give(count, 0); }
int nvrtcGetSupportedArchs(int*) { return 0; }
int nvrtcCreateProgram(Program** program, const char* text, const char*, int, void*, void*) {
  return give(program, new Program{text});
}
int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, int, const char* const* options) {
  const std::string arch = std::strchr(options[0], '=') + 1;
  const std::string stem =
      setting("MOCK_FOLDER") + '/' + std::to_string(std::hash<std::string>()(arch + program->text));
  std::ofstream(stem + ".cu") << program->text;
  program->library = stem + ".so";
  const int status = std::system((setting("MOCK_COMPILER") + " '" + stem + ".cu' " + arch + " '" +
                                  program->library + "' 2> '" + stem + ".log'")
                                     .c_str());
  std::ifstream log(stem + ".log");
  program->log.assign(std::istreambuf_iterator<char>(log), {});
  return status == 0 ? 0 : 6;
}

int nvrtcGetProgramLogSize(Program* program, size_t* bytes) {
  return give(bytes, program->log.size() + 1);
}
int nvrtcGetCUBINSize(Program* program, size_t* bytes) {
  return give(bytes, program->library.size() + 1);
}
int nvrtcGetProgramLog(Program* program, char* text) {
  return std::strcpy(text, program->log.c_str()) == nullptr;
}
int nvrtcGetCUBIN(Program* program, char* bytes) {
  return std::strcpy(bytes, program->library.c_str()) == nullptr;
}

const char* cublasGetStatusName(int) { return "CUBLAS_STATUS_NOT_SUPPORTED"; }
int cublasCreate_v2(void** handle) { return give(handle, new void*); }
int cublasSetStream_v2(void** handle, void* stream) { return give(handle, stream); }
int cublasSetMathMode(void*, int) { return 0; }

int cublasGemmStridedBatchedEx(void** handle, int transa, int transb, int m, int n, int k,
                               const void* alpha, const char* a, int type, int lda,
                               long long a_step, const char* b, int, int ldb, long long b_step,
                               const void* beta, char* c, int, int ldc, long long c_step, int count,
                               int, int) {
  if (type > 2) return 15;
  const long long size = std::array{4, 8, 2}[type];
  const auto product =
      std::array{&multiply<float>, &multiply<double>, &multiply<_Float16, float>}[type];
  return on_device(*handle, [&] {
    for (int i = 0; i < count; ++i) {
      product(transa != 0, transb != 0, m, n, k, alpha, a + (i * a_step * size), lda,
              b + (i * b_step * size), ldb, beta, c + (i * c_step * size), ldc);
    }
  });
}

int cublasGemmEx(void** handle, int transa, int transb, int m, int n, int k, const void* alpha,
                 const char* a, int type, int lda, const char* b, int, int ldb, const void* beta,
                 char* c, int, int ldc, int, int) {
  return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, type, lda, 0, b,
                                    type, ldb, 0, beta, c, type, ldc, 0, 1, 0, 0);
}

const char* hipGetErrorName(int status) { return status == 2 ? "hipErrorOutOfMemory" : "hipError"; }
int hipGetLastError() { return 0; }
int hipGetDevice(int* ordinal) { return give(ordinal, 0); }
int hipSetDevice(int) { return 0; }
int hipGetDevicePropertiesR0600(char* properties, int) {
  std::strcpy(properties, "Mock GPU");
  std::strcpy(properties + 1160, (setting("MOCK_ARCH") + ":sramecc+:xnack-").c_str());
  return give(reinterpret_cast<int*>(properties + 308), 64) |
         give(reinterpret_cast<int*>(properties + 388), 104);
}

#define TWIN(name, of) [[gnu::alias(#of)]] void name();
TWIN(nvrtcGetPTXSize, nvrtcGetCUBINSize)
TWIN(nvrtcGetPTX, nvrtcGetCUBIN)
TWIN(hipInit, cuInit)
TWIN(hipGetErrorString, nvrtcGetErrorString)
TWIN(hipGetDeviceCount, cuDeviceGetCount)
TWIN(hipDeviceSynchronize, cuCtxSynchronize)
TWIN(hipStreamIsCapturing, cuStreamIsCapturing)
TWIN(hipStreamSynchronize, cuStreamSynchronize)
TWIN(hipMalloc, cuMemAlloc_v2)
TWIN(hipFree, cuMemFree_v2)
TWIN(hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2)
TWIN(hipMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2)
TWIN(hipMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2)
TWIN(hipModuleLoadData, cuModuleLoadData)
TWIN(hipModuleUnload, cuModuleUnload)
TWIN(hipModuleGetFunction, cuModuleGetFunction)
TWIN(hipModuleLaunchKernel, cuLaunchKernel)
TWIN(hiprtcVersion, nvrtcVersion)
TWIN(hiprtcGetErrorString, nvrtcGetErrorString)
TWIN(hiprtcCreateProgram, nvrtcCreateProgram)
TWIN(hiprtcDestroyProgram, nvrtcDestroyProgram)
TWIN(hiprtcCompileProgram, nvrtcCompileProgram)
TWIN(hiprtcGetProgramLogSize, nvrtcGetProgramLogSize)
TWIN(hiprtcGetProgramLog, nvrtcGetProgramLog)
TWIN(hiprtcGetCodeSize, nvrtcGetCUBINSize)
TWIN(hiprtcGetCode, nvrtcGetCUBIN)
}
