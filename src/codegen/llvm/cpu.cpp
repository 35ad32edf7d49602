#include "codegen/llvm/cpu.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <sys/auxv.h>

namespace einforge::codegen {
namespace {

HostCpu ask_llvm() {
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  HostCpu cpu;
  cpu.architecture = llvm::Triple::getArchTypeName(triple.getArch()).str();
  const llvm::StringRef name = llvm::sys::getHostCPUName();
  if (name != "generic") cpu.name = name.str();
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    if (feature.getValue()) cpu.features.push_back(feature.getKey().str());
  }
  if (triple.isAArch64()) {
    // The first is always there, and LLVM does not look for the second.
    cpu.features.emplace_back("neon");
    constexpr unsigned long kDotProductBit = 1UL << 20;
    if ((getauxval(AT_HWCAP) & kDotProductBit) != 0) cpu.features.emplace_back("dotprod");
    constexpr unsigned long kBFloat16Bit = 1UL << 14;
    if ((getauxval(AT_HWCAP2) & kBFloat16Bit) != 0) cpu.features.emplace_back("bf16");
  }
  return cpu;
}

}  // namespace

const HostCpu& host_cpu() {
  static const HostCpu cpu = ask_llvm();
  return cpu;
}

}  // namespace einforge::codegen
