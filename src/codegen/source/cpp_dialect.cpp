// C++17 with the vector extensions that GCC and Clang share.

#include <array>

#include "codegen/source/dialect.h"

namespace einforge::codegen::source {
namespace {

// clang-format off
constexpr auto kElements = std::to_array<Element>({
    {"bool", "bool"},
    {"i8", "int8_t"}, {"i16", "int16_t"},
    {"i32", "int32_t", "", "INT32_MIN"}, {"i64", "int64_t", "", "INT64_MIN"},
    {"u8", "uint8_t"}, {"u16", "uint16_t"}, {"u32", "uint32_t", "u"}, {"u64", "uint64_t", "u"},
    {"f16", "uint16_t"}, {"bf16", "uint16_t"},
    {"f32", "float", "f", "", "INFINITY", "NAN"},
    {"f64", "double", "", "", "HUGE_VAL", "double(NAN)"},
    {"b32", "b32", "u", "", "", "", "typedef uint32_t b32 __attribute__((aligned(1), may_alias));"},
    {"b64", "b64", "u", "", "", "", "typedef uint64_t b64 __attribute__((aligned(1), may_alias));"},
});

#define LANES "#pragma GCC unroll $N\nfor (int i = 0; i < $N; ++i) "
#define EACH_LANE(value) "$T r{};\n" LANES "r[i] = " value ";\nreturn r;"
#define LIBM_1(name) {#name, "$T", "$T a", EACH_LANE("__builtin_" #name "$f(a[i])"), \
                      "return __builtin_" #name "$f(a);"}
#define WRAPPING(name, op) {name, "$T", "$T a, $T b", "return $T($U(a) " op " $U(b));", \
                            "return $T($W(a) " op " $W(b));"}
#define DOT(a, b, group) \
    a " x[$N * " group "];\n" b " y[$N * " group "];\n" \
    "__builtin_memcpy(x, &a, sizeof x);\n__builtin_memcpy(y, &b, sizeof y);\n$U r = $U(sum);\n" \
    "for (int i = 0; i < $N * " group "; ++i) r[i / " group "] += $W(x[i] * y[i]);\nreturn $T(r);"
#define HALVED_DOT \
    "uint8_t x[$N * 4];\nint8_t y[$N * 4];\nuint16_t r[$N * 2];\n__builtin_memcpy(x, &a, sizeof x);\n" \
    "__builtin_memcpy(y, &b, sizeof y);\n__builtin_memcpy(r, &sum, sizeof r);\n" \
    "for (int i = 0; i < $N * 4; ++i) r[i / 2] += uint16_t(x[i] * y[i]);\n" \
    "__builtin_memcpy(&sum, r, sizeof r);\nreturn sum;"
#define BFLOAT16_DOT \
    "$U words[4] = {a << 16, b << 16, a >> 16 << 16, b >> 16 << 16};\n$T x[4];\n" \
    "__builtin_memcpy(x, words, sizeof x);\nreturn sum + x[0] * x[1] + x[2] * x[3];"
// Before version 13, g++ for Arm has __fp16 and no _Float16.
#define HALF "#ifdef __aarch64__\ntypedef __fp16 half;\n#else\ntypedef _Float16 half;\n#endif\n"

constexpr auto kHelpers = std::to_array<Helper>({
    // Memory. A mask's lanes are all ones or all zeros.
    {"load", "$T", "const $E* p", "$T r;\n__builtin_memcpy(&r, p, sizeof r);\nreturn r;"},
    {"store", "void", "$E* p, $T a", "__builtin_memcpy(p, &a, sizeof a);"},
    {"stream", "void", "$E* p, $T a", "__builtin_memcpy(p, &a, sizeof a);"},
    {"in_register", "$T", "$T a", "return a;"},
    {"finish_streams", "void", "", "// Only x86 needs a fence of its own."},
    {"load_masked", "$T", "const $E* p, $M on", "$T r{};\n" LANES "if (on[i]) r[i] = p[i];\nreturn r;"},
    {"store_masked", "void", "$E* p, $T a, $M on", LANES "if (on[i]) p[i] = a[i];"},
    {"load_strided", "$T", "const $E* p, int64_t stride", "return $T{$each(p[# * stride])};"},
    {"store_strided", "void", "$E* p, int64_t stride, $T a", LANES "p[i * stride] = a[i];"},
    {"gather", "$T", "const $E* p, $F at", "return $T{$each(p[at[#]])};"},
    {"scatter", "void", "$E* p, $F at, $T a", LANES "p[at[i]] = a[i];"},
    {"gather_masked", "$T", "const $E* p, $F at, $M on",
     "$T r{};\n" LANES "if (on[i]) r[i] = p[at[i]];\nreturn r;"},
    {"scatter_masked", "void", "$E* p, $F at, $T a, $M on", LANES "if (on[i]) p[at[i]] = a[i];"},

    // Lanes.
    {"splat", "$T", "$E a", "return a - $T{};"},
    {"ramp", "$T", "$E base, $E stride", "return $T($U{$each(#)} * $U(stride - $T{}) + $U(base - $T{}));"},
    {"low", "$T", "$F a", "return __builtin_shufflevector(a, a, $each(#));"},
    {"high", "$T", "$F a", "return __builtin_shufflevector(a, a, $each($N + #));"},
    {"join", "$T", "$F a, $F b", "return __builtin_shufflevector(a, b, $each(#));"},
    {"swap_middle", "$T", "$T a", "return __builtin_shufflevector(a, a, 0, 1, 4, 5, 2, 3, 6, 7);"},
    {"any", "bool", "$T on", "$E r = 0;\nfor (int i = 0; i < $N; ++i) r |= on[i];\nreturn r != 0;"},
    {"fail", "int", "int64_t* fault, int status, $T index, $T extent",
     "fault[0] = index;\nfault[1] = extent;\nreturn status;"},
    {"fail_lane", "int", "int64_t* fault, int status, $T index, $T extent, $T on",
     "#pragma GCC unroll $N\nfor (int i = $N - 1; i >= 0; --i) {\n"
     "  if (on[i]) fault[0] = index[i], fault[1] = extent[i];\n}\nreturn status;"},

    // Conversions.
    {"convert", "$T", "$F a", "return __builtin_convertvector(a, $T);"},
    {"truncate", "$T", "$F a",
     "typedef $E parts __attribute__((vector_size(sizeof a)));\n"
     "enum { step = sizeof a / sizeof($T) };\n"
     "return __builtin_shufflevector(parts(a), parts(a), $each(# * step));"},
    {"from_float16", "$T", "$F a",
     HALF EACH_LANE("float(__builtin_bit_cast(half, uint16_t(a[i])))"),
     HALF "return float(__builtin_bit_cast(half, a));"},
    {"to_float16", "$T", "$F a",
     HALF EACH_LANE("__builtin_bit_cast(uint16_t, half(a[i]))"),
     HALF "return __builtin_bit_cast(uint16_t, half(a));"},

    // Integers.
    WRAPPING("wrap_add", "+"), WRAPPING("wrap_sub", "-"), WRAPPING("wrap_mul", "*"),
    WRAPPING("wrap_shl", "<<"),
    {"wrap_abs", "$T", "$T a", "return a < 0 ? $T(-$U(a)) : a;", "return a < 0 ? $T(0 - $W(a)) : a;"},
    {"floor_div", "$T", "$T a, $T b", "return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));"},
    {"floor_mod", "$T", "$T a, $T b", "return b == 0 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);"},
    {"vpdpbusd", "$T", "$T sum, $U a, $U b", DOT("uint8_t", "int8_t", "4")},
    {"sdot", "$T", "$T sum, $U a, $U b", DOT("int8_t", "int8_t", "4")},
    {"vpdpwssd", "$T", "$T sum, $U a, $U b", DOT("int16_t", "int16_t", "2")},
    {"vpmaddwd", "$T", "$T sum, $U a, $U b", DOT("int16_t", "int16_t", "2")},
    {"vpmaddubsw", "$T", "$T sum, $U a, $U b", HALVED_DOT},
    {"vdpbf16ps", "$T", "$T sum, $U a, $U b", BFLOAT16_DOT},
    {"bfdot", "$T", "$T sum, $U a, $U b", BFLOAT16_DOT},

    // Integers and floats.
    {"min", "$T", "$T a, $T b", "return a < b ? a : b;"},
    {"max", "$T", "$T a, $T b", "return a > b ? a : b;"},

    // Floats.
    {"min_or_nan", "$T", "$T a, $T b", "return (a < b) | (a != a) ? a : b;", "return a < b || a != a ? a : b;"},
    {"max_or_nan", "$T", "$T a, $T b", "return (a > b) | (a != a) ? a : b;", "return a > b || a != a ? a : b;"},
    {"rounded", "$T", "$T a", "__asm__(\"\" : \"+m\"(a));  // So that it fuses with no sum.\nreturn a;"},
    {"abs", "$T", "$T a", "return $T($U(a) & (~$W() >> 1));", "return __builtin_fabs$f(a);"},
    {"copysign", "$T", "$T a, $T b",
     "const $W size = ~$W() >> 1;\nreturn $T(($U(a) & size) | ($U(b) & ~size));",
     "return __builtin_copysign$f(a, b);"},
    LIBM_1(sqrt), LIBM_1(floor), LIBM_1(ceil), LIBM_1(trunc), LIBM_1(nearbyint),
    {"fma", "$T", "$T a, $T b, $T c", EACH_LANE("__builtin_fma$f(a[i], b[i], c[i])"),
     "return __builtin_fma$f(a, b, c);"},
    {"ldexp", "$T", "$T a, $T b",
     EACH_LANE("b[i] != b[i] ? b[i] : __builtin_ldexp$f(a[i], b[i] < -4096 ? -4096 : b[i] > 4096 ? 4096 : int(b[i]))"),
     "return b != b ? b : __builtin_ldexp$f(a, b < -4096 ? -4096 : b > 4096 ? 4096 : int(b));"},
});

#define AVX "avx512f avx2"
#define X86 "avx512f avx2 sse2"
#define REAL "f32 f64"
#define NARROW "i8 i16 i32 u8 u16 u32"
#define ANY_SIZE "16 32 64"
#define BITS "$mm_mov$epi_mask($RI(on))"
// Streaming stores must be aligned, and the caller's tensors may start anywhere.
#define STREAM(parts) \
    "if (uintptr_t(p) % 16 != 0) return void(__builtin_memcpy(p, &a, sizeof a));\n" parts
#define QUARTER(i) "_mm_stream_ps((float*)p + 4 * " #i ", _mm512_extractf32x4_ps(__m512(a), " #i "));"
#define ROUND(name, mode, arm) \
    {name, "avx512f", REAL, "64", "return _mm512_roundscale_$ps(a, " mode " | _MM_FROUND_NO_EXC);"}, \
    {name, AVX, REAL, "16 32", "return $mm_round_$ps(a, " mode " | _MM_FROUND_NO_EXC);"}, \
    {name, "neon", REAL, "16", "return $T(" arm "q_$q($V(a)));"}

constexpr auto kIntrinsics = std::to_array<Intrinsic>({
    {"stream", X86, "", "16", STREAM("_mm_stream_ps((float*)p, __m128(a));")},
    {"stream", AVX, "", "32", STREAM("_mm_stream_ps((float*)p, _mm256_castps256_ps128(__m256(a)));\n"
                                     "_mm_stream_ps((float*)p + 4, _mm256_extractf128_ps(__m256(a), 1));")},
    {"stream", "avx512f", "", "64", STREAM(QUARTER(0) "\n" QUARTER(1) "\n" QUARTER(2) "\n" QUARTER(3))},
    {"in_register", "avx512f", "", ANY_SIZE, "__asm__(\"\" : \"+v\"(a));\nreturn a;"},
    {"in_register", X86, "", "16 32", "__asm__(\"\" : \"+x\"(a));\nreturn a;"},
    {"finish_streams", X86, "", "1", "_mm_sfence();"},
    {"load_masked", "avx512f", "", ANY_SIZE, "return $T($mm_maskz_loadu_$ps(" BITS ", p));"},
    {"store_masked", "avx512f", "", ANY_SIZE, "$mm_mask_storeu_$ps(p, " BITS ", $R(a));"},
    // LLVM 19 may load every lane when it learns late that a mask is constant.
    {"load_masked", "avx2", "32", "16 32",
     "__asm__(\"\" : \"+x\"(on));\nreturn $T($mm_maskload_ps((const float*)p, $RI(on)));"},
    {"load_masked", "avx2", "64", "16 32",
     "__asm__(\"\" : \"+x\"(on));\nreturn $T($mm_maskload_pd((const double*)p, $RI(on)));"},
    {"store_masked", "avx2", REAL, "16 32", "$mm_maskstore_$ps(p, $RI(on), a);"},
    {"store_masked", "avx2", "32", "16 32", "$mm_maskstore_epi32((int*)p, $RI(on), $RI(a));"},
    {"store_masked", "avx2", "64", "16 32", "$mm_maskstore_epi64((long long*)p, $RI(on), $RI(a));"},
    {"gather", "avx512f", "32", "64", "return $T(_mm512_i32gather_$ps(__m512i(at), p, 4));", "32"},
    {"gather", "avx512f", "32", "32", "return $T(_mm512_i64gather_$ps(__m512i(at), p, 4));", "64"},
    {"gather", "avx512f", "64", "64", "return $T(_mm512_i32gather_$ps(__m256i(at), p, 8));", "32"},
    {"gather", "avx512f", "64", "64", "return $T(_mm512_i64gather_$ps(__m512i(at), p, 8));", "64"},
    {"gather_masked", "avx512f", "32", "64", "return $T(_mm512_mask_i32gather_$ps($R{}, " BITS ", __m512i(at), p, 4));", "32"},
    {"gather_masked", "avx512f", "32", "32", "return $T(_mm512_mask_i64gather_$ps($R{}, " BITS ", __m512i(at), p, 4));", "64"},
    {"gather_masked", "avx512f", "64", "64", "return $T(_mm512_mask_i32gather_$ps($R{}, " BITS ", __m256i(at), p, 8));", "32"},
    {"gather_masked", "avx512f", "64", "64", "return $T(_mm512_mask_i64gather_$ps($R{}, " BITS ", __m512i(at), p, 8));", "64"},

    {"high", AVX, "", "16", "return $T(_mm256_extractf128_ps(__m256(a), 1));"},
    {"high", "avx512f", "", "32", "return $T(_mm512_extractf32x8_ps(__m512(a), 1));"},
    {"join", AVX, "", "32", "return $T(_mm256_set_m128(__m128(b), __m128(a)));"},
    {"join", "avx512f", "", "64", "return $T(_mm512_insertf32x8(_mm512_castps256_ps512(__m256(a)), __m256(b), 1));"},
    {"swap_middle", AVX, "", "32", "return $T(_mm256_permute4x64_pd(__m256d(a), 0xd8));"},
    {"any", "avx512f", "", "64", "return " BITS " != 0;"},
    {"any", X86, "", "16 32", "return $mm_movemask_epi8($RI(on)) != 0;"},
    {"any", "neon", "", "16", "return vmaxvq_u32(uint32x4_t(on)) != 0;"},

    // GCC widens a half at a time, or a lane at a time.
    {"convert", AVX, "f64", ANY_SIZE, "return $mm_cvt$from_pd($in);", "f32 i32"},
    {"convert", AVX, "i64 u64", ANY_SIZE, "return $T($mm_cvt$from_$epi($in));", NARROW},
    {"convert", AVX, "i32 u32", ANY_SIZE, "return $T($mm_cvt$from_$epi($in));", "8 16"},
    {"convert", AVX, "i16 u16", ANY_SIZE, "return $T($mm_cvt$from_$epi($in));", "8"},
    {"truncate", "avx512f", "", "8 16 32", "return __builtin_convertvector(a, $T);"},
    {"from_float16", AVX, "", ANY_SIZE, "return $mm_cvtph_ps($in);"},
    {"from_float16", AVX, "", "1", "return _cvtsh_ss(a);"},
    {"to_float16", "avx512f", "", "32", "return $T(_mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));"},
    {"to_float16", AVX, "", "16", "return $T(_mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));"},
    {"to_float16", AVX, "", "8", "return $T(_mm_cvtsi128_si64(_mm_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)));"},
    {"to_float16", AVX, "", "1", "return $T(_mm_cvtsi128_si32(_mm_cvtps_ph(_mm_set_ss(a), _MM_FROUND_TO_NEAREST_INT)));"},
    {"from_float16", "neon", "", "16", "return $T(vcvt_f32_f16(float16x4_t(a)));"},
    {"to_float16", "neon", "", "8", "return $T(vcvt_f16_f32(float32x4_t(a)));"},
    // g++ 12 crashes on a pair that is converted a lane at a time.
    {"to_float16", "neon", "", "4",
     "return $T(uint32x2_t(vcvt_f16_f32(vcombine_f32(float32x2_t(a), float32x2_t(a))))[0]);"},

    {"vpdpbusd", "avx512vnni", "", "64", "return $T(_mm512_dpbusd_epi32($RI(sum), $RI(a), $RI(b)));"},
    {"vpdpbusd", "avxvnni", "", "32", "return $T(_mm256_dpbusd_avx_epi32($RI(sum), $RI(a), $RI(b)));"},
    {"vpdpwssd", "avx512vnni", "", "64", "return $T(_mm512_dpwssd_epi32($RI(sum), $RI(a), $RI(b)));"},
    {"vpdpwssd", "avxvnni", "", "32", "return $T(_mm256_dpwssd_avx_epi32($RI(sum), $RI(a), $RI(b)));"},
    {"vpmaddwd", AVX, "", "32 64", "return $T($U(sum) + $U($mm_madd_epi16($RI(a), $RI(b))));"},
    {"vpmaddubsw", AVX, "", "32 64", "return $T($mm_add_epi16($RI(sum), $mm_maddubs_epi16($RI(a), $RI(b))));"},
    {"vdpbf16ps", "avx512bf16", "", "64", "return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));"},
    {"bfdot", "bf16", "", "16", "return $T(vbfdotq_f32($V(sum), bfloat16x8_t(a), bfloat16x8_t(b)));"},
    {"sdot", "dotprod", "", "16", "return $T(vdotq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b)));"},

    {"min", X86, REAL, ANY_SIZE, "return $mm_min_$ps(a, b);"},
    {"max", X86, REAL, ANY_SIZE, "return $mm_max_$ps(a, b);"},
    {"min_or_nan", "neon", REAL, "16", "return $T(vminq_$q($V(a), $V(b)));"},
    {"max_or_nan", "neon", REAL, "16", "return $T(vmaxq_$q($V(a), $V(b)));"},
    {"rounded", "avx512f", "", "1 " ANY_SIZE, "__asm__(\"\" : \"+v\"(a));\nreturn a;"},
    {"rounded", X86, "", "1 16 32", "__asm__(\"\" : \"+x\"(a));\nreturn a;"},
    {"rounded", "neon", "", "1 8 16", "__asm__(\"\" : \"+w\"(a));\nreturn a;"},
    {"sqrt", X86, "", ANY_SIZE, "return $mm_sqrt_$ps(a);"},
    {"sqrt", X86, "f32", "1", "return _mm_sqrt_ss(_mm_set_ss(a))[0];"},
    {"sqrt", X86, "f64", "1", "return _mm_sqrt_pd(_mm_set_sd(a))[0];"},
    {"sqrt", "neon", "", "16", "return $T(vsqrtq_$q($V(a)));"},
    ROUND("floor", "_MM_FROUND_TO_NEG_INF", "vrndm"),
    ROUND("ceil", "_MM_FROUND_TO_POS_INF", "vrndp"),
    ROUND("trunc", "_MM_FROUND_TO_ZERO", "vrnd"),
    ROUND("nearbyint", "_MM_FROUND_TO_NEAREST_INT", "vrndn"),
    {"fma", AVX, "", ANY_SIZE, "return $mm_fmadd_$ps(a, b, c);"},
    {"fma", "neon", "", "16", "return $T(vfmaq_$q($V(c), $V(a), $V(b)));"},
    {"ldexp", "avx512f", "", ANY_SIZE, "return $mm_scalef_$ps(a, b);"},
    {"ldexp", "avx512f", "f32", "1", "return _mm_scalef_ps(_mm_set_ss(a), _mm_set_ss(b))[0];"},
    {"ldexp", "avx512f", "f64", "1", "return _mm_scalef_pd(_mm_set_sd(a), _mm_set_sd(b))[0];"},
});

// The AVX-512 header of g++ 12.2 warns about its own placeholders for undefined values.
#define AVX512_HEADER \
    "#pragma GCC diagnostic push\n" \
    "#pragma GCC diagnostic ignored \"-Wuninitialized\"  // g++ 12 warns of its own header.\n" \
    "#ifndef __clang__\n#pragma GCC diagnostic ignored \"-Wmaybe-uninitialized\"\n#endif\n" \
    "#include <immintrin.h>\n#pragma GCC diagnostic pop"

constexpr auto kFeatures = std::to_array<Feature>({
    {"avx512f", "HAS_AVX512",
     "defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__) && \\\n"
     "    defined(__FMA__) && defined(__F16C__)", AVX512_HEADER},
    {"avx512vnni", "HAS_AVX512_VNNI", "defined(__AVX512VNNI__)", AVX512_HEADER},
    {"avx512bf16", "HAS_AVX512_BF16", "defined(__AVX512BF16__)", AVX512_HEADER},
    {"avx2", "HAS_AVX2", "defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)", "#include <immintrin.h>"},
    {"avxvnni", "HAS_AVX_VNNI", "defined(__AVXVNNI__)", "#include <immintrin.h>"},
    {"sse2", "HAS_SSE2", "defined(__SSE2__)", "#include <emmintrin.h>"},
    {"neon", "HAS_NEON", "defined(__aarch64__)", "#include <arm_neon.h>"},
    {"dotprod", "HAS_DOTPROD", "defined(__ARM_FEATURE_DOTPROD)", "#include <arm_neon.h>"},
    {"bf16", "HAS_BF16", "defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)", "#include <arm_neon.h>"},
});
// clang-format on

constexpr std::string_view kReserved =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr "
    "constinit continue decltype default delete do double dynamic_cast else enum explicit export "
    "extern false float for friend goto if inline int long mutable namespace new noexcept not "
    "not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "return short signed sizeof static static_assert static_cast struct switch template this "
    "thread_local throw true try typedef typeid typename typeof union unsigned using virtual void "
    "volatile wchar_t while xor xor_eq "
    // Macros of compilers and of the C library that have small letters.
    "errno i386 linux math_errhandling stderr stdin stdout unix";

constexpr std::string_view kPreamble = R"(#include <stdint.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Compile this file without -ffast-math: it relies on NaN, infinity and exact rounding."
#endif
#ifdef __clang__
#pragma clang fp contract(fast)
#else
// GCC would keep loaded values for the next iteration, in registers that the sums need.
#pragma GCC optimize("fp-contract=fast", "no-predictive-commoning")
#endif
#pragma GCC diagnostic ignored "-Wpsabi"  // No vector is passed to another file.
)";

}  // namespace

const Dialect& cpp_dialect() {
  static constexpr Dialect kDialect{
      .elements = kElements,
      .helpers = kHelpers,
      .intrinsics = kIntrinsics,
      .features = kFeatures,
      .reserved = kReserved,
      .preamble = kPreamble,
      .math_header = "#include <math.h>",
      .vector_type = "typedef $E $T __attribute__((vector_size($B)));",
      .record_type = "struct $T { unsigned char bytes[$B]; };",
      .function_qualifiers = "__attribute__((noinline)) static",
      .helper_qualifiers = "__attribute__((always_inline)) static inline",
      .restrict_qualifier = "__restrict",
      .maybe_unused = "[[maybe_unused]]",
      .no_unrolling = "#pragma GCC unroll 1",
      .scalar_bitcast = "__builtin_bit_cast($T, $1)",
      .vector_bitcast = "$T($1)",
      .shuffle = "__builtin_shufflevector($1, $2, $3)",
      .vector_literal = "$T{$1}",
      .prefetch = "__builtin_prefetch($1)",
      .unlikely = "__builtin_expect($1, 0)",
  };
  return kDialect;
}

}  // namespace einforge::codegen::source
