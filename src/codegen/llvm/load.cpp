#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/Object/ELFObjectFile.h>

#include <map>
#include <new>
#include <optional>

#include "codegen/debugger.h"
#include "codegen/llvm/cpu.h"
#include "codegen/native.h"
#include "support/error.h"

namespace einforge::codegen {
namespace {

namespace orc = llvm::orc;

[[noreturn]] void refuse(std::string_view reason) { fail("cannot load compiled code: {}", reason); }

void must_succeed(llvm::Error error) {
  if (error) refuse(llvm::toString(std::move(error)));
}

template <class T>
T must_get(llvm::Expected<T> result) {
  must_succeed(result.takeError());
  return std::move(*result);
}

/// Looks in libm and the libc behind it, and not in whatever else the process has loaded.
void* library_function(const std::string& name) {
  static void* const libm = dlopen(LIBM_SO, RTLD_NOW | RTLD_LOCAL);
  void* address = libm == nullptr ? nullptr : dlsym(libm, name.c_str());
  if (address == nullptr) refuse(fmt::format("the C library has no function '{}'", name));
  return address;
}

bool has_debug_info(const llvm::object::ObjectFile& file) {
  return llvm::any_of(file.sections(), [](const llvm::object::SectionRef& section) {
    return must_get(section.getName()) == ".debug_info";
  });
}

struct Symbol {
  uint64_t section, offset, bytes;
  ir::NativeFunction entry = nullptr;
};

}  // namespace

/// A session costs microseconds and starts no thread, so objects share nothing: no lock is left
/// held by a fork, and no symbols clash.
struct LoadedObject::State {
  orc::ExecutionSession session{must_get(orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session};
  std::string link_error;
  std::map<std::string, Symbol, std::less<>> functions;
  std::optional<DebuggerEntry> debugger;

  ~State() {
    // A debugger takes its breakpoints out of the code, which must still be there.
    debugger.reset();
    llvm::consumeError(session.endSession());
  }

  void link(std::string_view object);

  [[nodiscard]] const Symbol& find(std::string_view name) const {
    const auto found = functions.find(name);
    if (found == functions.end()) fail("the compiled code has no function '{}'", name);
    return found->second;
  }
};

void LoadedObject::State::link(std::string_view object) {
  auto bytes = llvm::MemoryBuffer::getMemBufferCopy(object, "kernel");
  const auto file = must_get(llvm::object::ObjectFile::createELFObjectFile(*bytes));
  const llvm::StringRef architecture = llvm::Triple::getArchTypeName(file->getArch());
  if (architecture != host_cpu().architecture) {
    refuse(fmt::format("it is for {}, not {}", architecture.str(), host_cpu().architecture));
  }

  session.setErrorReporter(
      [this](llvm::Error error) { link_error = llvm::toString(std::move(error)); });
  orc::SymbolMap imports;
  orc::SymbolLookupSet exports;
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    const uint32_t flags = must_get(symbol.getFlags());
    if ((flags & llvm::object::SymbolRef::SF_Global) == 0) continue;
    const llvm::StringRef name = must_get(symbol.getName());
    if ((flags & llvm::object::SymbolRef::SF_Undefined) == 0) {
      exports.add(session.intern(name));
      functions[name.str()] = {must_get(symbol.getSection())->getIndex(),
                               must_get(symbol.getValue()),
                               llvm::object::ELFSymbolRef(symbol).getSize()};
    } else if (name != "_GLOBAL_OFFSET_TABLE_") {
      imports[session.intern(name)] = {orc::ExecutorAddr::fromPtr(library_function(name.str())),
                                       llvm::JITSymbolFlags::Exported};
    }
  }
  if (exports.empty()) return;
  const bool is_for_debugger = has_debug_info(*file);

  orc::JITDylib& library = session.createBareJITDylib("kernel");
  if (!imports.empty()) must_succeed(library.define(orc::absoluteSymbols(std::move(imports))));
  must_succeed(linker.add(library, std::move(bytes)));
  auto found = session.lookup(orc::makeJITDylibSearchOrder(&library), std::move(exports));
  if (!found) refuse(llvm::toString(found.takeError()) + " " + link_error);
  for (const auto& [name, symbol] : *found) {
    functions.at((*name).str()).entry = symbol.getAddress().toPtr<ir::NativeFunction>();
  }
  if (is_for_debugger) {
    const Symbol& any = functions.begin()->second;
    debugger.emplace(std::string(object), any.section,
                     reinterpret_cast<uintptr_t>(any.entry) - any.offset);
  }
}

LoadedObject::LoadedObject(std::string_view object) : state_(std::make_unique<State>()) {
  try {
    state_->link(object);
  } catch (const std::bad_alloc&) {
    // LLVM does not unwind, so the session's lock may still be held.
    std::ignore = state_.release();
    throw;
  }
}

LoadedObject::LoadedObject(LoadedObject&&) noexcept = default;
LoadedObject& LoadedObject::operator=(LoadedObject&&) noexcept = default;
LoadedObject::~LoadedObject() = default;

ir::NativeFunction LoadedObject::function(std::string_view name) const {
  return state_->find(name).entry;
}

uint64_t LoadedObject::code_bytes(std::string_view name) const { return state_->find(name).bytes; }

}  // namespace einforge::codegen
