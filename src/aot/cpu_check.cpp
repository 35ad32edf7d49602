#include "aot/cpu_check.h"

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/error.h"

namespace einforge::aot {
namespace {

using codegen::Glue;
using codegen::Word;
using codegen::Words;
using namespace std::string_view_literals;

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

// The registers that the system must save, as bits of XCR0.
constexpr int64_t kYmm = 0x06;
constexpr int64_t kZmm = 0xe6;
constexpr int64_t kExtendedLeaves = 0x80000000;

/// A bit of CPUID. A feature may need several.
struct X86Bit {
  std::string_view feature;
  int64_t leaf, subleaf;
  Register where;
  int bit;
  int64_t state = 0;
};

constexpr auto kX86Bits = std::to_array<X86Bit>({
    {"sse2", 1, 0, kEdx, 26},
    {"fma", 1, 0, kEcx, 12, kYmm},
    {"f16c", 1, 0, kEcx, 29, kYmm},
    {"avx2", 1, 0, kEcx, 28, kYmm},
    {"avx2", 7, 0, kEbx, 5, kYmm},
    {"bmi", 7, 0, kEbx, 3},
    {"bmi2", 7, 0, kEbx, 8},
    {"prfchw", kExtendedLeaves + 1, 0, kEcx, 8},
    {"avxvnni", 7, 1, kEax, 4, kYmm},
    {"avx512f", 7, 0, kEbx, 16, kZmm},
    {"evex512", 7, 0, kEbx, 16, kZmm},
    {"avx512dq", 7, 0, kEbx, 17, kZmm},
    {"avx512cd", 7, 0, kEbx, 28, kZmm},
    {"avx512bw", 7, 0, kEbx, 30, kZmm},
    {"avx512vl", 7, 0, kEbx, 31, kZmm},
    {"avx512vbmi", 7, 0, kEcx, 1, kZmm},
    {"avx512vnni", 7, 0, kEcx, 11, kZmm},
    {"avx512bf16", 7, 1, kEax, 5, kZmm},
});

/// A bit of a word that Linux gives through getauxval.
struct ArmBit {
  std::string_view feature;
  int64_t key;
  int bit;
};

constexpr int64_t kHwcap = 16;
constexpr int64_t kHwcap2 = 26;
constexpr auto kArmBits = std::to_array<ArmBit>({
    {"neon", kHwcap, 1},
    {"dotprod", kHwcap, 20},
    {"bf16", kHwcap2, 14},
});

// Inline assembly would link LLVM's assembler in, for two instructions.

/// (leaf, subleaf, uint32_t registers[4])
constexpr std::string_view kCpuid =
    "\x53"              // push rbx
    "\x49\x89\xd0"      // mov r8, rdx
    "\x89\xf8"          // mov eax, edi
    "\x89\xf1"          // mov ecx, esi
    "\x0f\xa2"          // cpuid
    "\x41\x89\x00"      // mov [r8], eax
    "\x41\x89\x58\x04"  // mov [r8 + 4], ebx
    "\x41\x89\x48\x08"  // mov [r8 + 8], ecx
    "\x41\x89\x50\x0c"  // mov [r8 + 12], edx
    "\x5b"              // pop rbx
    "\xc3"sv;           // ret

/// () -> the low half of XCR0
constexpr std::string_view kXcr0 =
    "\x31\xc9"      // xor ecx, ecx
    "\x0f\x01\xd0"  // xgetbv
    "\xc3"sv;       // ret

bool is_x86(const Machine& machine) { return machine.triple.starts_with("x86_64"); }

/// (leaf, subleaf, register, mask, state) -> whether they are all there.
Word define_has_x86_feature(Glue& glue) {
  return glue.function("has_feature", 5, [&](Words given) {
    const Word cpuid = glue.machine_code(kCpuid);
    const auto ask = [&](Word leaf, Word subleaf, Word where) {
      const Word registers = glue.local(2);
      glue.call(cpuid, {leaf, subleaf, registers});
      return glue.load(registers + (where * 4), 4) & 0xffffffff;
    };
    const Word leaf = given[0];
    const Word state = given[4];
    glue.give_if(ask(leaf & kExtendedLeaves, 0, kEax) < leaf, 0);
    glue.when(state, [&] {
      constexpr int64_t kSystemUsesXsave = 1 << 27;  // Without it, XGETBV faults.
      glue.give_if((ask(1, 0, kEcx) & kSystemUsesXsave) == 0, 0);
      glue.give_if((glue.call(glue.machine_code(kXcr0), {}) & state) != state, 0);
    });
    glue.give((ask(leaf, given[1], given[2]) & given[3]) != 0);
  });
}

}  // namespace

CpuCheck::CpuCheck(Glue& glue) : glue_(glue) {
  if (is_x86(glue.machine())) has_x86_feature_ = define_has_x86_feature(glue);
}

Word CpuCheck::can_run(const Machine& machine) const {
  Word has_all = 1;
  for (const std::string& wanted : machine.features) {
    bool is_known = false;
    const auto require = [&](Word holds) {
      has_all = has_all & holds;
      is_known = true;
    };
    for (const auto& [feature, leaf, subleaf, where, bit, state] : kX86Bits) {
      if (feature != wanted || !is_x86(machine)) continue;
      require(glue_.call(has_x86_feature_, {leaf, subleaf, where, int64_t{1} << bit, state}));
    }
    for (const auto& [feature, key, bit] : kArmBits) {
      if (feature != wanted || is_x86(machine)) continue;
      require((glue_.call(glue_.import("getauxval"), {key}) & (int64_t{1} << bit)) != 0);
    }
    if (!is_known) internal_error("a library cannot ask the CPU for " + wanted);
  }
  return has_all;
}

}  // namespace einforge::aot
