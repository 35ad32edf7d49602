#pragma once

// What einforge calls of <cuda.h>, <nvrtc.h> and <cublas_api.h>, and of HIP's twins of the first
// two. A handle or an address on a device is a `void*`, and an enumeration is an `int`.

#include <array>
#include <cstddef>

namespace einforge::devices::abi {

using Status = int;

inline constexpr Status kSuccess = 0;
inline constexpr Status kOutOfMemory = 2;

/// What both drivers have, with the same parameters.
struct Driver {
  Status (*init)(unsigned flags);
  Status (*count_devices)(int* count);
  Status (*synchronize_device)();
  Status (*synchronize_stream)(void* stream);
  Status (*is_capturing)(void* stream, int* state);
  Status (*allocate)(void** memory, size_t bytes);
  Status (*release)(void* memory);
  Status (*upload)(void* to, const void* from, size_t bytes, void* stream);
  Status (*download)(void* to, void* from, size_t bytes, void* stream);
  Status (*copy)(void* to, void* from, size_t bytes, void* stream);
  Status (*load_module)(void** module, const void* image);
  Status (*unload_module)(void* module);
  Status (*find_function)(void** function, void* module, const char* name);
  Status (*launch)(void* function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z,
                   unsigned shared_bytes, void* stream, void** parameters, void** extra);
};

struct CudaDriver : Driver {
  Status (*version)(int* version);
  Status (*error_name)(Status status, const char** name);
  Status (*error_text)(Status status, const char** text);
  Status (*get_device)(int* device, int ordinal);
  Status (*device_name)(char* name, int length, int device);
  Status (*device_attribute)(int* value, int attribute, int device);
  Status (*retain_primary_context)(void** context, int device);
  Status (*push_context)(void* context);
  Status (*pop_context)(void** context);
  Status (*set_function_attribute)(void* function, int attribute, int value);
};

// Attributes of a device.
inline constexpr int kProcessors = 16;
inline constexpr int kMemoryKilohertz = 36;
inline constexpr int kMemoryBusBits = 37;
inline constexpr int kThreadsPerProcessor = 39;
inline constexpr int kMajor = 75;
inline constexpr int kMinor = 76;
inline constexpr int kSharedBytesPerProcessor = 81;
inline constexpr int kRegistersPerProcessor = 82;
inline constexpr int kSharedBytesPerBlock = 97;  ///< For a function that asks for them.

/// An attribute of a function.
inline constexpr int kDynamicSharedBytes = 8;

/// hipDeviceProp_t as it is from ROCm 6 on, with gaps for what is not read.
struct alignas(8) HipProperties {
  std::array<char, 256> name;
  std::array<char, 52> gap0;
  int warp_size;
  std::array<char, 76> gap1;
  int processors;
  std::array<char, 768> gap2;
  std::array<char, 256> arch;
  std::array<char, 56> gap3;
};
static_assert(offsetof(HipProperties, warp_size) == 308 &&
              offsetof(HipProperties, processors) == 388 && offsetof(HipProperties, arch) == 1160 &&
              sizeof(HipProperties) == 1472);

struct HipDriver : Driver {
  const char* (*error_name)(Status status);
  const char* (*error_text)(Status status);
  Status (*take_last_error)();
  Status (*current_device)(int* ordinal);
  Status (*set_device)(int ordinal);
  Status (*properties)(HipProperties* properties, int ordinal);
};

/// What NVRTC and hiprtc have.
struct Compiler {
  Status (*version)(int* major, int* minor);
  const char* (*error_text)(Status status);
  Status (*create)(void** program, const char* text, const char* name, int headers,
                   const char* const* header_texts, const char* const* header_names);
  Status (*destroy)(void** program);
  Status (*compile)(void* program, int count, const char* const* options);
  Status (*log_size)(void* program, size_t* bytes);
  Status (*log)(void* program, char* text);
  Status (*code_size)(void* program, size_t* bytes);
  Status (*code)(void* program, char* bytes);
};

struct Nvrtc : Compiler {
  Status (*ptx_size)(void* program, size_t* bytes);
  Status (*ptx)(void* program, char* text);
  Status (*count_architectures)(int* count);
  Status (*architectures)(int* levels);
};

struct Cublas {
  const char* (*error_name)(Status status);
  Status (*create)(void** handle);
  Status (*set_stream)(void* handle, void* stream);
  Status (*set_math_mode)(void* handle, int mode);
  Status (*gemm)(void* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                 const void* a, int a_type, int lda, const void* b, int b_type, int ldb,
                 const void* beta, void* c, int c_type, int ldc, int compute_type, int algorithm);
  Status (*gemm_batch)(void* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                       const void* a, int a_type, int lda, long long a_step, const void* b,
                       int b_type, int ldb, long long b_step, const void* beta, void* c, int c_type,
                       int ldc, long long c_step, int count, int compute_type, int algorithm);
};

inline constexpr int kPlain = 0;
inline constexpr int kTransposed = 1;

inline constexpr int kFloat32 = 0;
inline constexpr int kFloat64 = 1;
inline constexpr int kFloat16 = 2;
inline constexpr int kInt8 = 3;
inline constexpr int kInt32 = 10;
inline constexpr int kBFloat16 = 14;

inline constexpr int kComputeInFloat32 = 68;
inline constexpr int kComputeInFloat64 = 70;
inline constexpr int kComputeInInt32 = 72;

inline constexpr int kDefaultAlgorithm = -1;
/// The math mode in which partial sums are never rounded to the result's type.
inline constexpr int kWideReductions = 16;

}  // namespace einforge::devices::abi
