#include "schedule/builtin_intrinsics.h"

#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "ir/instructions.h"

namespace einforge::schedule {
namespace {

using Scripts = std::map<std::string, std::string>;

/// Each of `declarations`, `described` and `implemented` is some lines of a function's body.
std::string pair_of(std::string_view parameters, std::string_view declarations,
                    std::string_view described, std::string_view implemented) {
  return fmt::format("@T.prim_func\ndef desc({0}):{1}{2}\n\n@T.prim_func\ndef impl({0}):{1}{3}\n",
                     parameters, declarations, described, implemented);
}

/// As in TVM's names, which mix "i8" with "s32".
std::string short_name(ir::Type type, std::string_view if_signed) {
  const std::string_view if_float = type.code == ir::TypeCode::BFloat ? "bf" : "f";
  const std::string_view if_integer = type.is_signed() ? if_signed : "u";
  return fmt::format("{}{}", type.is_float() ? if_float : if_integer, type.bits);
}

// Instructions of CPUs. Their operands may have any strides.

/// The uint32 that holds `element(0)`, `element(1)`, ..., the first in its lowest bits.
std::string word_of(std::string_view element, ir::Type type, int group) {
  std::string word;
  for (int k = 0; k < group; ++k) {
    const std::string bits =
        fmt::format(R"(T.shift_left(T.Cast("uint32", T.reinterpret("uint{}", {})), T.uint32({})))",
                    type.bits, fmt::format(fmt::runtime(element), k), k * type.bits);
    word = k == 0 ? bits : fmt::format("T.bitwise_or({}, {})", word, bits);
  }
  return word;
}

void add_dot(Scripts& scripts, const ir::DotInstruction& dot) {
  const int lanes = dot.vector_bytes / dot.sum.bytes();
  const std::string parameters = fmt::format(
      R"(A: T.Buffer(({1},), "{2}"), B: T.Buffer(({0}, {1}), "{3}"), C: T.Buffer(({0},), "{4}"))",
      lanes, dot.group, to_string(dot.a), to_string(dot.b), to_string(dot.sum));
  const std::string described = fmt::format(R"(
    for i, k in T.grid({0}, {1}):
        C[i] = C[i] + T.Cast("{2}", A[k]) * T.Cast("{2}", B[i, k]))",
                                            lanes, dot.group, to_string(dot.sum));
  const std::string implemented =
      fmt::format(R"(
    for i in T.vectorized({}):
        C[i] = T.dot("{}", "{}", C[i], {}, {}))",
                  lanes, dot.name, dot.feature, word_of("A[{}]", dot.a, dot.group),
                  word_of("B[i, {}]", dot.b, dot.group));
  scripts[fmt::format("dot_{}x{}_{}{}{}_{}", lanes, dot.group, short_name(dot.a, "i"),
                      short_name(dot.b, "i"), short_name(dot.sum, "s"), dot.name)] =
      pair_of(parameters, "", described, implemented);
}

void add_fma(Scripts& scripts, ir::Type type, int vector_bytes) {
  const int lanes = vector_bytes / type.bytes();
  const std::string parameters = fmt::format(
      R"(A: T.Buffer((), "{1}"), B: T.Buffer(({0},), "{1}"), C: T.Buffer(({0},), "{1}"))", lanes,
      to_string(type));
  const auto body = [&](std::string_view loop) {
    return fmt::format("\n    for i in {}({}):\n        C[i] = C[i] + A[()] * B[i]", loop, lanes);
  };
  scripts[fmt::format("fma_{}_{}", lanes, short_name(type, "s"))] =
      pair_of(parameters, "", body("range"), body("T.vectorized"));
}

// Tensor cores, on tiles of 16 by 16.

/// Declares the parameter `name` for the handle `name`_data.
std::string tile(std::string_view name, ir::Type type, std::string_view scope) {
  return fmt::format(R"(
    {0}_pitch = T.int32()
    {0} = T.match_buffer({0}_data, (16, 16), "{1}", strides=({0}_pitch, 1), offset_factor=16,
                         scope="{2}"))",
                     name, to_string(type), scope);
}

/// A buffer's fragments are numbered row by row.
std::string fragment_of(std::string_view name) {
  return fmt::format(
      "{0}.elem_offset // {0}_pitch // 16 * ({0}_pitch // 16) + {0}.elem_offset % {0}_pitch // 16",
      name);
}

std::string in_block(std::string_view reads, std::string_view writes, std::string_view body) {
  return fmt::format(R"(
    with T.block("root"):
        T.reads({})
        T.writes({})
        {})",
                     reads, writes, body);
}

std::string copy_of(ir::Type type, std::string_view from, std::string_view to,
                    std::string_view call) {
  return pair_of("A_data: T.handle, C_data: T.handle", tile("A", type, from) + tile("C", type, to),
                 "\n    for i, j in T.grid(16, 16):\n        C[i, j] = A[i, j]",
                 in_block("A[0:16, 0:16]", "C[0:16, 0:16]", call));
}

struct Memory {
  std::string_view scope, suffix;
};
constexpr auto kMemories = std::to_array<Memory>(
    {{"global", "global"}, {"shared", "shared"}, {"shared.dyn", "shared_dyn"}});

void add_loads(Scripts& scripts, ir::Type type, char factor, bool is_transposed) {
  const std::string stem = fmt::format("wmma_load_16x16x16_{}_{}{}", short_name(type, "s"), factor,
                                       is_transposed ? "_trans" : "");
  const std::string call = fmt::format(
      R"(T.tvm_load_matrix_sync(C.data, 16, 16, 16, {}, A.access_ptr("r", extent=A_pitch * 15 + 16), A_pitch, "{}"))",
      fragment_of("C"), is_transposed ? "col_major" : "row_major");
  for (const auto& [scope, suffix] : kMemories) {
    scripts[fmt::format("{}_{}", stem, suffix)] =
        copy_of(type, scope, fmt::format("wmma.matrix_{}", factor), call);
  }
  scripts[stem] = scripts.at(stem + "_shared");
}

void add_fill_and_stores(Scripts& scripts, ir::Type type) {
  const std::string zero = fmt::format("T.{}(0)", to_string(type));
  scripts["wmma_fill_16x16x16_" + short_name(type, "s")] = pair_of(
      "C_data: T.handle", tile("C", type, "wmma.accumulator"),
      "\n    for i, j in T.grid(16, 16):\n        C[i, j] = " + zero,
      in_block(
          "", "C[0:16, 0:16]",
          fmt::format("T.tvm_fill_fragment(C.data, 16, 16, 16, {}, {})", fragment_of("C"), zero)));
  const std::string call = fmt::format(
      R"(T.tvm_store_matrix_sync(A.data, 16, 16, 16, {}, C.access_ptr("w", extent=C_pitch * 15 + 16), C_pitch, "row_major"))",
      fragment_of("A"));
  for (const auto& [scope, suffix] : kMemories) {
    scripts[fmt::format("wmma_store_16x16x16_{}_{}", short_name(type, "s"), suffix)] =
        copy_of(type, "wmma.accumulator", scope, call);
  }
}

void add_product(Scripts& scripts, ir::Type factors, ir::Type sums, bool is_transposed) {
  const std::string described = fmt::format(R"(
    for i, j, k in T.grid(16, 16, 16):
        C[i, j] = C[i, j] + T.Cast("{0}", A[i, k]) * T.Cast("{0}", B[{1}]))",
                                            to_string(sums), is_transposed ? "j, k" : "k, j");
  const std::string call = fmt::format(R"(T.block_attr({{"fragment_layouts": ["row_major", "{0}"]}})
        T.tvm_mma_sync(C.data, {3}, A.data, {1}, B.data, {2}, C.data, {3}))",
                                       is_transposed ? "col_major" : "row_major", fragment_of("A"),
                                       fragment_of("B"), fragment_of("C"));
  scripts[fmt::format("wmma_sync_16x16x16_{0}{0}{1}{2}", short_name(factors, "s"),
                      short_name(sums, "s"), is_transposed ? "_trans" : "")] =
      pair_of("A_data: T.handle, B_data: T.handle, C_data: T.handle",
              tile("A", factors, "wmma.matrix_a") + tile("B", factors, "wmma.matrix_b") +
                  tile("C", sums, "wmma.accumulator"),
              described,
              in_block("C[0:16, 0:16], A[0:16, 0:16], B[0:16, 0:16]", "C[0:16, 0:16]", call));
}

Scripts make_scripts() {
  Scripts scripts;
  for (const ir::DotInstruction& dot : ir::dot_instructions()) {
    if (!dot.is_halved) add_dot(scripts, dot);
    for (const ir::Type type : {ir::kFloat32, ir::kFloat64})
      add_fma(scripts, type, dot.vector_bytes);
  }
  // TVM's names.
  scripts["dot_16x4_vnni"] = scripts["dot_16x4_avx512"] = scripts.at("dot_16x4_u8i8s32_vpdpbusd");
  scripts["dot_4x4_i8i8s32_neon"] = scripts.at("dot_4x4_i8i8s32_sdot");

  for (const ir::Type type : {ir::kFloat16, ir::kFloat32, ir::kInt32}) {
    add_fill_and_stores(scripts, type);
  }
  for (const bool is_transposed : {false, true}) {
    for (const ir::Type type : {ir::kFloat16, ir::kInt8}) {
      for (const char factor : {'a', 'b'}) add_loads(scripts, type, factor, is_transposed);
    }
    add_product(scripts, ir::kFloat16, ir::kFloat16, is_transposed);
    add_product(scripts, ir::kFloat16, ir::kFloat32, is_transposed);
    add_product(scripts, ir::kInt8, ir::kInt32, is_transposed);
  }
  return scripts;
}

}  // namespace

const Scripts& builtin_intrinsics() {
  static const Scripts scripts = make_scripts();
  return scripts;
}

}  // namespace einforge::schedule
