#pragma once

// The JIT interface of gdb, which lldb follows too.

#include <cstddef>
#include <cstdint>
#include <string>

namespace einforge::codegen {

/// While it lives, a debugger that is attached, now or later, knows an object's symbols and lines.
class DebuggerEntry {
 public:
  /// `object` is a sound ELF file. Its code is the section `text`, which was loaded at `address`.
  DebuggerEntry(std::string object, size_t text, uint64_t address);
  DebuggerEntry(const DebuggerEntry&) = delete;
  DebuggerEntry& operator=(const DebuggerEntry&) = delete;
  ~DebuggerEntry();

  /// Laid out as debuggers read it.
  struct Link {
    Link* next = nullptr;
    Link* previous = nullptr;
    const char* bytes = nullptr;
    uint64_t size = 0;
  };

 private:
  std::string object_;
  Link link_;
};

}  // namespace einforge::codegen
