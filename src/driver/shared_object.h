#pragma once

// C++ text, built by the system's compiler and loaded into this process.

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"

namespace einforge::driver {

/// CXX if that is set, else the first of c++, g++ and clang++ on the PATH. Says what to install if
/// there is none.
std::filesystem::path find_cxx_compiler();

class SharedObject {
 public:
  /// Compiles with -O2 and `flags`. A compiler's error is an Error with its messages, in which the
  /// text is called `name`.
  SharedObject(std::string_view text, std::string_view name,
               const std::vector<std::string>& flags = {"-march=native"});

  /// Null if there is no `extern "C"` symbol of that name.
  [[nodiscard]] void* find(const std::string& symbol) const;
  /// Throws an Error if there is none.
  [[nodiscard]] ir::NativeFunction function(const std::string& symbol) const;

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace einforge::driver
