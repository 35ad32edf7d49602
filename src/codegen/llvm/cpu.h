#pragma once

#include <string>
#include <vector>

namespace einforge::codegen {

/// The host, in LLVM's spelling.
struct HostCpu {
  std::string architecture;           ///< "x86_64", "aarch64", ...
  std::string name;                   ///< Empty for a processor that LLVM does not know.
  std::vector<std::string> features;  ///< Those that the operating system also supports.
};

const HostCpu& host_cpu();

}  // namespace einforge::codegen
