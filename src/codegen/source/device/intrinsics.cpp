// How DeviceValues spells barriers, atomics, shuffles, and the instructions of tensor cores.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "codegen/source/device/values.h"
#include "ir/group_product.h"
#include "ir/intrinsics.h"
#include "ir/matrices.h"
#include "support/error.h"

namespace einforge::codegen::source {
namespace {

using ir::Expr;
using ir::Intrinsic;
using ir::Op;
using ir::Type;

/// The registers of one operand of inline PTX.
struct Registers {
  std::string list;  ///< "{%0, %1}"
  std::vector<std::string> operands;

  Registers(int& next, int64_t count, std::string_view constraint, std::string_view array) {
    std::vector<std::string> numbers;
    for (int64_t i = 0; i < count; ++i) {
      numbers.push_back(fmt::format("%{}", next++));
      operands.push_back(fmt::format("\"{}\"({}[{}])", constraint, array, i));
    }
    list = fmt::format("{{{}}}", fmt::join(numbers, ", "));
  }
};

std::string ptx_name(Type type, bool is_factor) {
  if (type == ir::kFloat32 && is_factor) return "tf32";
  if (type.bits == 1) return "b1";
  std::string tag = tag_of(type);
  if (type.is_signed()) tag[0] = 's';
  return tag;
}

/// The C type of a register, and its constraint.
std::pair<std::string_view, std::string> register_of(Type type, bool is_factor) {
  if (type == ir::kFloat64) return {"double", "d"};
  if (type == ir::kFloat32 && !is_factor) return {"float", "f"};
  return {type == ir::kInt32 ? "int" : "unsigned", "r"};
}

std::string identifier(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

}  // namespace

std::string DeviceValues::pointer(const Expr& call, size_t position) {
  const Expr& start = call[position];
  const Expr offset = ir::cast(ir::kIndex, call[position + 1]);
  if (!start->buffer)
    fail("on a device, {} takes only pointers to buffers", ir::info_of(call->intrinsic()).name);
  return fmt::format("&{}[{}]", name_of(start->buffer),
                     text(start.op() == Op::Address ? start[0] + offset : offset));
}

std::string DeviceValues::ptx_mma(const Expr& call) {
  const ir::MatrixProduct mma = ir::MatrixProduct::of(call);
  const auto [m, n, k] = mma.shape;
  std::string suffix;
  if (mma.a.bits == 1)
    suffix = mma.product == ir::MatrixProduct::Product::Xor ? ".xor.popc" : ".and.popc";
  const std::string kind =
      fmt::format("{}.row.col{}.{}.{}.{}.{}{}", call[0]->name, mma.saturates ? ".satfinite" : "",
                  ptx_name(mma.c, false), ptx_name(mma.a, true), ptx_name(mma.b, true),
                  ptx_name(mma.c, false), suffix);
  const auto [sum, sum_constraint] = register_of(mma.c, false);
  const auto [factor, constraint] = register_of(mma.a, true);
  const auto count = [](int64_t elements, Type type) {
    return elements * type.bits / ir::kWarpSize / std::max<int>(type.bits, 32);
  };
  int next = 0;
  const Registers c(next, count(m * n, mma.c), "+" + sum_constraint, "c");
  const Registers a(next, count(m * k, mma.a), constraint, "a");
  const Registers b(next, count(n * k, mma.b), constraint, "b");
  const std::string name = identifier("mma." + kind);
  table_.define(fmt::format(
      "{0} void {1}({2}* c, const {3}* a, const {3}* b) {{\n"
      "  asm volatile(\"mma.sync.aligned.{4} {5}, {6}, {7}, {5};\"\n"
      "               : {8}\n               : {9}, {10});\n}}",
      table_.spell("helper"), name, sum, factor, kind, c.list, a.list, b.list,
      fmt::join(c.operands, ", "), fmt::join(a.operands, ", "), fmt::join(b.operands, ", ")));
  const std::string left = pointer(call, 6);
  const std::string right = pointer(call, 8);
  return fmt::format("{0}(({1}*){3}, (const {2}*){4}, (const {2}*){5})", name, sum, factor,
                     pointer(call, 10), left, right);
}

std::string DeviceValues::group_product(const Expr& call) {
  const auto product = ir::GroupProduct::of(call);
  const Type type = product.rows.type;
  const auto [sum, constraint] = register_of(product.sums->type, false);
  const std::string kind = fmt::format("m64n{}k{}.{}.{}.{}", product.width, 32 / type.bytes(),
                                       ptx_name(product.sums->type, false), ptx_name(type, true),
                                       ptx_name(product.columns.type, true));
  const std::array turned{!product.rows.is_depth_last, !product.columns.is_depth_last};
  const std::string name = identifier(fmt::format("wgmma.{}.{:d}", kind, fmt::join(turned, "")));
  int next = 0;
  const Registers c(next, product.width / 2, "+" + constraint, "c");
  table_.define(fmt::format(
      "// In units of 16 bytes: the address, 512 to the next panel, and 64 to the next eight "
      "lines.\n"
      "// The top bits ask for lines of 128 bytes, swizzled.\n"
      "{} unsigned long long descriptor_of(const void* tile) {{\n"
      "  return ((__cvta_generic_to_shared(tile) & 0x3ffff) >> 4) | 0x4000004002000000ull;\n}}",
      table_.spell("helper")));
  // A step in depth is 32 bytes along the lines, or 16 lines down.
  table_.define(fmt::format(
      "{0} void {1}({2}* c, const void* rows, const void* columns) {{\n"
      "  const unsigned long long a = descriptor_of(rows), b = descriptor_of(columns);\n"
      "  #pragma unroll\n  for (int k = 0; k < 4; ++k) {{\n"
      "    asm volatile(\"wgmma.mma_async.sync.aligned.{3} {4}, %{5}, %{6}, 1{7};\"\n"
      "                 : {8}\n                 : \"l\"(a + {9} * k), \"l\"(b + {10} * k));\n  "
      "}}\n}}",
      table_.spell("helper"), name, sum, kind, c.list, next, next + 1,
      type.is_float() ? fmt::format(", 1, 1, {:d}", fmt::join(turned, ", ")) : "",
      fmt::join(c.operands, ", "), turned[0] ? 128 : 2, turned[1] ? 128 : 2));
  const std::string rows = pointer(call, 2);
  const std::string columns = pointer(call, 6);
  return fmt::format("{}({}, {}, {})", name, pointer(call, 0), rows, columns);
}

/// The compiler has to be told that the sums change until a wait, or it would read them earlier.
std::string DeviceValues::fence_products(const Expr& call) {
  const auto [sum, constraint] = register_of(call[0]->buffer->type, false);
  const bool opens = call->is(Intrinsic::OpenProducts);
  const std::string pin = fmt::format(
      "  #pragma unroll\n  for (int i = 0; i < {}; ++i) asm volatile(\"\" : \"+{}\"(c[i]) : : "
      "\"memory\");\n",
      call[1]->integer, constraint);
  const auto line = [](const std::string& instruction) {
    return fmt::format("  asm volatile(\"wgmma.{};\" : : : \"memory\");\n", instruction);
  };
  const int64_t left = opens ? 0 : call[2]->integer;
  const std::string name = opens ? fmt::format("wgmma_open_{}", call[1]->integer)
                                 : fmt::format("wgmma_wait_{}_{}", call[1]->integer, left);
  table_.define(fmt::format("{} void {}({}* c) {{\n{}}}", table_.spell("helper"), name, sum,
                            opens ? pin + line("fence.sync.aligned")
                                  : line(fmt::format("wait_group.sync.aligned {}", left)) + pin));
  return fmt::format("{}({})", name, name_of(call[0]->buffer));
}

std::string DeviceValues::mfma(const Expr& call) {
  const ir::MatrixProduct mma = ir::MatrixProduct::of(call);
  const auto [m, n, k] = mma.shape;
  const int64_t run = m * k / mma.lanes;
  std::string builtin = fmt::format("{}_{}x{}x{}", tag_of(mma.c), m, n, k);
  builtin += mma.a == ir::kBFloat16 ? "bf16_1k"
                                    : (mma.a == ir::kInt8 && run == 8 ? "_" : "") + tag_of(mma.a);
  std::string factor = run == 8 ? "long long" : "int";
  if (mma.a.is_float())
    factor = mma.a.is_half() ? fmt::format("{} __attribute__((ext_vector_type(4)))",
                                           mma.a == ir::kFloat16 ? "_Float16" : "short")
                             : type(mma.a);
  table_.define(fmt::format(
      "{0} void mfma_{1}(void* c, const void* a, const void* b) {{\n"
      "  typedef {2} Factor;\n  typedef {3} __attribute__((ext_vector_type({4}))) Sums;\n"
      "  Factor left, right;\n  Sums sums;\n"
      "  __builtin_memcpy(&left, a, sizeof left);\n  __builtin_memcpy(&right, b, sizeof right);\n  "
      "__builtin_memcpy(&sums, c, sizeof sums);\n"
      "  sums = __builtin_amdgcn_mfma_{1}(left, right, sums, 0, 0, 0);\n  __builtin_memcpy(c, "
      "&sums, sizeof sums);\n}}",
      table_.spell("helper"), builtin, factor, type(mma.c), m * n / mma.lanes));
  const std::string left = pointer(call, 6);
  const std::string right = pointer(call, 8);
  return fmt::format("mfma_{}({}, {}, {})", builtin, pointer(call, 10), left, right);
}

std::string DeviceValues::load_matrices(const Expr& call) {
  const int64_t count = ir::as_int(call[1]).value_or(0);
  if ((count != 1 && count != 2 && count != 4) || !ir::as_int(call[0]))
    fail("ptx_ldmatrix takes a constant transposition, and a count of 1, 2 or 4");
  const std::string kind = fmt::format("x{}{}", count, ir::is_const(call[0], 0) ? "" : ".trans");
  const std::string name = identifier("ldmatrix." + kind);
  int next = 0;
  const Registers to(next, count, "=r", "to");
  table_.define(
      fmt::format("{} void {}(unsigned* to, const void* line) {{\n"
                  "  asm volatile(\"ldmatrix.sync.aligned.m8n8.{}.shared.b16 {}, [%{}];\"\n"
                  "               : {}\n               : "
                  "\"r\"((unsigned)__cvta_generic_to_shared(line)) : \"memory\");\n}}",
                  table_.spell("helper"), name, kind, to.list, next, fmt::join(to.operands, ", ")));
  const std::string fragment = pointer(call, 3);
  return fmt::format("{}((unsigned*){}, {})", name, fragment, pointer(call, 5));
}

std::string DeviceValues::intrinsic(const Expr& e) {
  static constexpr auto kShuffles =
      std::to_array({"shuffle", "shuffle_up", "shuffle_down", "shuffle_xor"});
  const Intrinsic which = e->intrinsic();
  if (ir::is_shuffle(which)) {
    return spelled(
               kShuffles.at(static_cast<size_t>(which) - static_cast<size_t>(Intrinsic::Shuffle)),
               e.type(), {e[1], e[2], ir::cast(ir::kInt32, e[3]), ir::cast(ir::kUInt32, e[0])})
        .text;
  }
  switch (which) {
    case Intrinsic::Barrier:
      return table_.spell(e[0]->name == "warp" && table_.has("warp_barrier") ? "warp_barrier"
                                                                             : "barrier");
    case Intrinsic::Atomic: {
      Filling filling = element(e[1]->buffer, e[1][0], e.type());
      for (size_t i = 2; i < e->args.size(); ++i) filling.operands.push_back(text(e[i]));
      const std::string key = "atomic_" + e[0]->name;
      const std::string* row = table_.find(key, filling);
      if (row == nullptr || row->find("${old}") == std::string::npos)
        return table_.spell(key, filling);
      // This language gives the old value through an argument.
      std::string old = filling.named["old"] = declare(e, "");
      lines().add(table_.spell(key, filling) + ';');
      return old;
    }
    case Intrinsic::PtxMma: return ptx_mma(e);
    case Intrinsic::GroupProduct: return group_product(e);
    case Intrinsic::PublishShared: return table_.spell("publish_shared");
    case Intrinsic::CloseProducts: return table_.spell("close_products");
    case Intrinsic::OpenProducts:
    case Intrinsic::AwaitProducts: return fence_products(e);
    case Intrinsic::Mfma: return mfma(e);
    case Intrinsic::PtxLoadMatrix: return load_matrices(e);
    case Intrinsic::CopyAsync: {
      const int64_t bytes = ir::as_int(e[4]).value_or(0);
      if (bytes != 4 && bytes != 8 && bytes != 16)
        fail("an asynchronous copy takes 4, 8 or 16 bytes");
      return table_.spell(
          "copy_async",
          {.operands = {pointer(e, 0), pointer(e, 2), e->args.size() > 5 ? text(e[5]) : "true"},
           .named = {{"bytes", std::to_string(bytes)}, {"cache", bytes == 16 ? "cg" : "ca"}}});
    }
    case Intrinsic::CommitCopies: return table_.spell("commit_copies");
    case Intrinsic::WaitCopies:
      return table_.spell("wait_copies",
                          {.operands = {std::to_string(ir::as_int(e[0]).value_or(0))}});
    default: fail("{} does not run on a device", ir::info_of(which).name);
  }
}

}  // namespace einforge::codegen::source
