// GLSL and HLSL. A file has one entry point, and a block's threads lie along x alone. Their own
// math functions are too loose, so of libm they have only what is exact and short.

#include "codegen/source/device/table.h"

namespace einforge::codegen::source {
namespace {

Rows common_rows() {
  const Rows base = c_rows();
  return with_rows(
      base,
      {
          {"reserved", base.at("reserved") +
                           " in out inout input output uniform buffer shared precise sample filter "
                           "common active partition "
                           "patch flat smooth centroid invariant discard layout half* fixed* "
                           "double* float* int* uint* bool* texture* sampler* "
                           "all any clamp cross distance dot length normalize sign step interface "
                           "external superp scalars"},
          {"helper", ""},
          // The rounding of each step matters to einforge's math functions.
          {"return", "precise $T result = $0;\nreturn result;"},
          {"type.i8", ""},
          {"type.u8", ""},
          {"type.i16", ""},
          {"type.u16", ""},
          {"type.u32", "uint"},
          {"type.i64", ""},
          {"type.u64", ""},
          {"cast", "$T($0)"},
          {"wrap_add", ""},
          {"wrap_sub", ""},
          {"wrap_mul", ""},
          {"wrap_shl", ""},
          {"wrap_abs", "abs($0)"},
          {"min", "min($0, $1)"},
          {"max", "max($0, $1)"},
          {"define.exact_mul",
           "$T exact_mul_$t($T a, $T b) {\n  precise $T product = a * b;\n  return product;\n}"},
          {"exact_div", "exact_div_$t($0, $1)"},
          {"define.exact_div",
           "$T exact_div_$t($T a, $T b) {\n  precise $T quotient = a / b;\n  return quotient;\n}"},
          {"libm", ""},
          {"fabs", "abs($0)"},
          {"fmod", "fmod_$t($0, $1)"},
          {"define.fmod", R"($T fmod_$t($T x, $T y) {
  precise $T rest = abs(x), unit = abs(y), part = abs(y), gap = rest - rest;
  if (!(unit > $T(0)) || gap != gap) return (x * y) / (x * y);
  while (part + part <= rest) part += part;
  for (; part >= unit && rest >= unit; part *= $T(0.5f)) {
    if (rest >= part) rest -= part;
  }
  return x < $T(0) ? -rest : x == $T(0) ? x : rest;
})"},
      });
}

}  // namespace

Rows glsl_rows(const device::Profile& profile) {
  std::string preamble =
      "#version 460\n#extension GL_EXT_control_flow_attributes : require\n#extension "
      "GL_EXT_spirv_intrinsics : require";
  const auto extend = [&](std::string_view feature,
                          std::initializer_list<std::string_view> extensions) {
    for (const std::string_view extension : extensions) {
      if (profile.has(feature))
        preamble.append("\n#extension GL_").append(extension).append(" : require");
    }
  };
  extend("int64", {"EXT_shader_explicit_arithmetic_types_int64"});
  extend("narrow",
         {"EXT_shader_explicit_arithmetic_types_int8", "EXT_shader_explicit_arithmetic_types_int16",
          "EXT_shader_8bit_storage", "EXT_shader_16bit_storage"});
  extend("shuffle", {"KHR_shader_subgroup_shuffle"});
  extend("atomic.int64", {"EXT_shader_atomic_int64"});
  extend(profile.has("atomic.float32") ? "atomic.float32" : "atomic.float64",
         {"EXT_shader_atomic_float"});
  const Rows base = common_rows();
  return with_rows(
      base, {
                {"preamble",
                 preamble + "\n// SignedZeroInfNanPreserve\nspirv_execution_mode(capabilities = "
                            "[4466], 4461, 32);"},
                {"define.type.f64", "spirv_execution_mode(4461, 64);"},
                {"reserved", base.at("reserved") +
                                 " gl_* vec* ivec* uvec* bvec* dvec* hvec* fvec* mat* dmat* image* "
                                 "iimage* uimage* isampler* usampler* subpass* subgroup* atomic* "
                                 "attribute varying coherent restrict readonly writeonly "
                                 "noperspective lowp mediump highp precision resource subroutine "
                                 "barrier fract mix mod roundEven cast"},
                {"kernel",
                 "#ifdef EINFORGE_KERNEL_${name}\nlayout(local_size_x = ${threads}) "
                 "in;\n${buffers}\n${scalars}\n${shared}\nvoid main() {\n${body}\n}\n#endif"},
                {"input",
                 "layout(binding = $1, std430) restrict readonly buffer Tensor_$1_ { $T $0[]; };"},
                {"output",
                 "layout(binding = $1, std430) coherent restrict buffer Tensor_$1_ { $T $0[]; };"},
                {"scalar", "$T $0;"},
                {"scalars", "layout(push_constant, std430) uniform Scalars_ { $0 };"},
                {"shared", "shared $T $0[$1];"},
                {"block_id", "$T(gl_WorkGroupID.$0)"},
                {"thread_id", "$T(gl_LocalInvocationIndex / $3u % $4u)"},
                {"barrier", "memoryBarrierBuffer(); barrier()"},
                {"unroll", "[[unroll]]"},
                {"subscript.i64", "int($0)"},

                {"type.i8", "int8_t"},
                {"type.u8", "uint8_t"},
                {"type.i16", "int16_t"},
                {"type.u16", "uint16_t"},
                {"type.i64", "int64_t"},
                {"type.u64", "uint64_t"},
                {"literal.i64", "$0l"},
                {"literal.u64", "$0ul"},
                {"literal.f64", "$0lf"},
                {"infinity", "$T(uintBitsToFloat(0x7f800000u))"},
                {"nan", "$T(uintBitsToFloat(0x7fc00000u))"},
                // Mesa 22 gets a comparison of int64_t(x) with a constant wrong.
                {"cast.i32_to_i64", "packInt2x32(ivec2($0, $0 >> 31))"},
                {"bitcast.f32", "uintBitsToFloat($0)"},
                {"bitcast.u32", "floatBitsToUint($0)"},
                {"bitcast.f64", "uint64BitsToDouble($0)"},
                {"bitcast.u64", "doubleBitsToUint64($0)"},

                {"sqrt", "sqrt($0)"},
                {"floor", "floor($0)"},
                {"ceil", "ceil($0)"},
                {"trunc", "trunc($0)"},
                {"nearbyint", "roundEven($0)"},
                {"fma", "fma($0, $1, $2)"},
                // By masks, lavapipe gets this wrong within pow.
                {"copysign.f32", "(floatBitsToInt($1) < 0 ? -abs($0) : abs($0))"},
                {"copysign.f64", "(doubleBitsToInt64($1) < 0l ? -abs($0) : abs($0))"},

                {"atomic_add", "atomicAdd($0[$1], $2)"},
                {"atomic_min", "atomicMin($0[$1], $2)"},
                {"atomic_max", "atomicMax($0[$1], $2)"},
                {"atomic_and", "atomicAnd($0[$1], $2)"},
                {"atomic_or", "atomicOr($0[$1], $2)"},
                {"atomic_exchange", "atomicExchange($0[$1], $2)"},
                {"atomic_compare_exchange", "atomicCompSwap($0[$1], $2, $3)"},
                {"shuffle",
                 "subgroupShuffle($0, gl_SubgroupInvocationID / uint($2) * uint($2) + uint($1) % "
                 "uint($2))"},
                {"shuffle_xor", "subgroupShuffleXor($0, uint($1))"},
            });
}

Rows hlsl_rows() {
  const Rows base = common_rows();
  return with_rows(
      base, {
                {"preamble", R"(#ifdef EINFORGE_SPIRV
#define EINFORGE_BINDING(number) [[vk::binding(number)]]
#define EINFORGE_SCALARS [[vk::push_constant]]
#else
#define EINFORGE_BINDING(number)
#define EINFORGE_SCALARS
#endif)"},
                {"reserved",
                 base.at("reserved") +
                     " cbuffer tbuffer groupshared matrix vector string line* point* triangle* "
                     "pass technique* snorm unorm "
                     "nointerpolation noperspective linear packoffset row_major column_major "
                     "dword* min1* asfloat asint asuint mad mul frac "
                     "lerp rcp saturate Buffer Texture* RW* Interlocked* group_id thread_number"},
                {"kernel",
                 "#ifdef "
                 "EINFORGE_KERNEL_${name}\n${buffers}\n${scalars}\n${shared}\n[numthreads(${"
                 "threads}, 1, 1)]\n"
                 "void main(uint3 group_id : SV_GroupID, uint thread_number : SV_GroupIndex) "
                 "{\n${body}\n}\n#endif"},
                {"input", "EINFORGE_BINDING($1) RWStructuredBuffer<$T> $0 : register(u$1);"},
                {"output", "EINFORGE_BINDING($1) RWStructuredBuffer<$T> $0 : register(u$1);"},
                {"scalar", "$T $0;"},
                {"scalars", "EINFORGE_SCALARS cbuffer Scalars_ : register(b0) { $0 };"},
                {"shared", "groupshared $T $0[$1];"},
                {"constant", "$T"},
                {"block_id", "$T(group_id.$0)"},
                {"thread_id", "$T(thread_number / $3u % $4u)"},
                {"barrier", "AllMemoryBarrierWithGroupSync()"},
                {"unroll", "[unroll]"},

                {"literal.f64", "$0L"},
                {"infinity", "$T(asfloat(0x7f800000u))"},
                {"nan", "$T(asfloat(0x7fc00000u))"},
                {"bitcast.f32", "asfloat($0)"},
                {"bitcast.u32", "asuint($0)"},

                // Given a double, these would round it to a float first.
                {"sqrt.f32", "sqrt($0)"},
                {"floor.f32", "floor($0)"},
                {"ceil.f32", "ceil($0)"},
                {"trunc.f32", "trunc($0)"},
                {"nearbyint.f32", "round($0)"},
                {"fma.f32", "mad($0, $1, $2)"},
                {"fma.f64", "fma($0, $1, $2)"},
                {"copysign.f32", "(asint($1) < 0 ? -abs($0) : abs($0))"},

                {"atomic_add", "InterlockedAdd($0[$1], $2, ${old})"},
                {"atomic_min", "InterlockedMin($0[$1], $2, ${old})"},
                {"atomic_max", "InterlockedMax($0[$1], $2, ${old})"},
                {"atomic_and", "InterlockedAnd($0[$1], $2, ${old})"},
                {"atomic_or", "InterlockedOr($0[$1], $2, ${old})"},
                {"atomic_exchange", "InterlockedExchange($0[$1], $2, ${old})"},
                {"atomic_compare_exchange", "InterlockedCompareExchange($0[$1], $2, $3, ${old})"},
            });
}

}  // namespace einforge::codegen::source
