#pragma once

// Machine code from lowered functions. All of this may be called from many threads.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"
#include "support/machine.h"

namespace einforge::codegen {

/// What a debugger shows as the source of some functions.
struct SourceLines {
  std::string path;
  std::map<std::string, int> lines;  ///< By tensor, counted from 1.
};

/// A tensor's name as a debugger accepts it: "x.packed" gives "x_packed".
std::string c_name(std::string name);

/// A relocatable object with one ir::NativeFunction for each function, under the function's name.
/// The bodies have been through lower::legalize for the same machine.
std::string compile_object(const std::vector<ir::Function>& functions, const Machine& machine);

/// The same with DWARF, which LoadedObject hands to debuggers.
std::string compile_for_debugger(const std::vector<ir::Function>& functions, const Machine& machine,
                                 const SourceLines& source);

/// The code of compile_object, as text.
std::string compile_assembly(const std::vector<ir::Function>& functions, const Machine& machine);

/// An object from compile_object, ready to run. Its code is freed when it is destroyed.
/// Each has its own symbols, so any number may use the same names.
class LoadedObject {
 public:
  /// Throws an Error if the bytes are not an object for this host.
  explicit LoadedObject(std::string_view object);
  LoadedObject(LoadedObject&&) noexcept;
  LoadedObject& operator=(LoadedObject&&) noexcept;
  ~LoadedObject();

  /// Throws an Error if there is none of that name.
  [[nodiscard]] ir::NativeFunction function(std::string_view name) const;
  [[nodiscard]] uint64_t code_bytes(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace einforge::codegen
