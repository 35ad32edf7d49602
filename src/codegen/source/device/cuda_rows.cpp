// CUDA, and the two languages that follow it. None needs a header, so a compiler at run time is
// enough.

#include "codegen/source/device/table.h"
#include "support/profiles.h"

namespace einforge::codegen::source {
namespace {

Rows common_rows() {
  const Rows base = cxx_rows();
  return with_rows(
      base,
      {
          {"reserved", base.at("reserved") + " threadIdx blockIdx blockDim gridDim warpSize "
                                             "atomic* shared_pool wgmma_* descriptor_of"},
          {"helper", "static __device__ __forceinline__"},
          {"kernel",
           "extern \"C\" __global__ void __launch_bounds__(${threads}) ${name}(${parameters}) "
           "{\n${shared}\n${body}\n}"},
          {"input", "const $T* __restrict__ $0"},
          {"output", "$T* __restrict__ $0"},
          {"scalar", "$T $0"},
          {"shared", "alignas(${alignment}) __shared__ $T $0[$1];"},
          {"local.i8", "alignas(4) $T $0[$1];"},
          {"local.u8", "alignas(4) $T $0[$1];"},
          {"local.u16", "alignas(4) $T $0[$1];"},
          {"block_id", "blockIdx.$0"},
          {"thread_id", "threadIdx.$0"},
          {"barrier", "__syncthreads()"},
          {"atomic_add", "atomicAdd(&$0[$1], $2)"},
          {"atomic_min", "atomicMin(&$0[$1], $2)"},
          {"atomic_max", "atomicMax(&$0[$1], $2)"},
          {"atomic_and", "atomicAnd(&$0[$1], $2)"},
          {"atomic_or", "atomicOr(&$0[$1], $2)"},
          {"atomic_exchange", "atomicExch(&$0[$1], $2)"},
          {"atomic_compare_exchange", "atomicCAS(&$0[$1], $2, $3)"},
          {"shuffle", "__shfl_sync($3, $0, $1, $2)"},
          {"shuffle_up", "__shfl_up_sync($3, $0, $1, $2)"},
          {"shuffle_down", "__shfl_down_sync($3, $0, $1, $2)"},
          {"shuffle_xor", "__shfl_xor_sync($3, $0, $1, $2)"},
      });
}

}  // namespace

Rows cuda_rows() {
  return with_rows(
      common_rows(),
      {
          {"unpooled_bytes", std::to_string(kCudaStaticSharedBytes)},
          {"pool", "extern __shared__ __align__(${alignment}) unsigned char shared_pool[];"},
          {"pooled", "$T* const $0 = ($T*)&shared_pool[$2];"},
          {"warp_barrier", "__syncwarp()"},
          {"infinity.f32", "__uint_as_float(0x7f800000u)"},
          {"infinity.f64", "__longlong_as_double(0x7ff0000000000000ll)"},
          {"nan.f32", "__uint_as_float(0x7fc00000u)"},
          {"nan.f64", "__longlong_as_double(0x7ff8000000000000ll)"},
          {"bitcast.f32", "__uint_as_float($0)"},
          {"bitcast.u32", "__float_as_uint($0)"},
          {"bitcast.f64", "__longlong_as_double((long long)$0)"},
          {"bitcast.u64", "($T)__double_as_longlong($0)"},
          {"exact_mul.f32", "__fmul_rn($0, $1)"},
          {"exact_mul.f64", "__dmul_rn($0, $1)"},
          {"from_float16", "from_float16($0)"},
          {"define.from_float16", R"($Hfloat from_float16(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
  return value;
})"},
          {"to_float16", "to_float16($0)"},
          {"define.to_float16", R"($Hunsigned to_float16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
})"},
          {"copy_async", "copy_async_${bytes}($0, $1, $2)"},
          {"define.copy_async",
           R"($Hvoid copy_async_${bytes}(void* to, const void* from, bool reads) {
  asm volatile("cp.async.${cache}.shared.global [%0], [%1], ${bytes}, %2;"
               :
               : "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(reads ? ${bytes} : 0) : "memory");
})"},
          {"publish_shared", R"(asm volatile("fence.proxy.async.shared::cta;" : : : "memory"))"},
          {"close_products", R"(asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory"))"},
          {"commit_copies", R"(asm volatile("cp.async.commit_group;" : : : "memory"))"},
          {"wait_copies", R"(asm volatile("cp.async.wait_group $0;" : : : "memory"))"},
      });
}

Rows hip_rows() {
  return with_rows(common_rows(),
                   {
                       {"preamble",
                        "#if !defined(__HIPCC_RTC__) && "
                        "__has_include(<hip/hip_runtime.h>)\n#include <hip/hip_runtime.h>\n#endif"},
                       {"shuffle", "__shfl($0, $1, $2)"},
                       {"shuffle_up", "__shfl_up($0, $1, $2)"},
                       {"shuffle_down", "__shfl_down($0, $1, $2)"},
                       {"shuffle_xor", "__shfl_xor($0, $1, $2)"},
                       {"from_float16", "(float)__builtin_bit_cast(_Float16, (unsigned short)$0)"},
                       {"to_float16", "(unsigned)__builtin_bit_cast(unsigned short, (_Float16)$0)"},
                   });
}

Rows musa_rows() { return with_rows(common_rows(), {{"preamble", "#include <musa_runtime.h>"}}); }

}  // namespace einforge::codegen::source
