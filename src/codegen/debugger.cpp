#include "codegen/debugger.h"

#include <elf.h>

#include <cstring>
#include <mutex>
#include <utility>

namespace einforge::codegen {

struct DebuggerList {
  enum Action : uint32_t { kNone, kAdded, kRemoved };

  uint32_t version = 1;
  Action action = kNone;
  DebuggerEntry::Link* changed = nullptr;
  DebuggerEntry::Link* first = nullptr;
};

// Debuggers look for two names, which are exported so that they outlive stripping. Every other JIT
// in the process has them too, so we use our own through hidden names, which nothing can replace.
extern "C" {
DebuggerList einforge_debugger_list;
/// Debuggers keep a breakpoint here.
[[gnu::noinline]] void einforge_tell_debugger() noexcept { asm volatile("" ::: "memory"); }

[[gnu::alias("einforge_debugger_list"),
  gnu::visibility("default")]] extern DebuggerList __jit_debug_descriptor;
[[gnu::alias("einforge_tell_debugger"), gnu::visibility("default")]] void
__jit_debug_register_code() noexcept;
}

namespace {

std::mutex list_mutex;

void announce(DebuggerList::Action action, DebuggerEntry::Link& link) {
  einforge_debugger_list.action = action;
  einforge_debugger_list.changed = &link;
  einforge_tell_debugger();
}

/// A debugger relocates the object by its sections' addresses. It has no use for constants.
void place_sections(std::string& object, size_t text, uint64_t address) {
  Elf64_Ehdr header{};
  std::memcpy(&header, object.data(), sizeof header);
  for (size_t i = 0; i < header.e_shnum; ++i) {
    char* place = &object[header.e_shoff + (i * sizeof(Elf64_Shdr))];
    Elf64_Shdr section{};
    std::memcpy(&section, place, sizeof section);
    if (i == text) {
      section.sh_addr = address;
    } else {
      section.sh_flags &= ~Elf64_Xword{SHF_ALLOC};
    }
    std::memcpy(place, &section, sizeof section);
  }
}

}  // namespace

DebuggerEntry::DebuggerEntry(std::string object, size_t text, uint64_t address)
    : object_(std::move(object)), link_{.bytes = object_.data(), .size = object_.size()} {
  place_sections(object_, text, address);
  const std::scoped_lock lock(list_mutex);
  link_.next = std::exchange(einforge_debugger_list.first, &link_);
  if (link_.next != nullptr) link_.next->previous = &link_;
  announce(DebuggerList::kAdded, link_);
}

DebuggerEntry::~DebuggerEntry() {
  const std::scoped_lock lock(list_mutex);
  (link_.previous != nullptr ? link_.previous->next : einforge_debugger_list.first) = link_.next;
  if (link_.next != nullptr) link_.next->previous = link_.previous;
  announce(DebuggerList::kRemoved, link_);
}

}  // namespace einforge::codegen
