#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/Object/ObjectFile.h>

#include <map>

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

}  // namespace

/// A session costs microseconds and starts no thread, so objects share nothing: no lock is left
/// held by a fork, and no symbols clash.
struct LoadedObject::State {
  orc::ExecutionSession session{must_get(orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session};
  std::string link_error;
  std::map<std::string, ir::NativeFunction, std::less<>> functions;

  ~State() { llvm::consumeError(session.endSession()); }
};

LoadedObject::LoadedObject(std::string_view object) : state_(std::make_unique<State>()) {
  auto bytes = llvm::MemoryBuffer::getMemBufferCopy(object, "kernel");
  const auto file = must_get(llvm::object::ObjectFile::createELFObjectFile(*bytes));
  const llvm::StringRef architecture = llvm::Triple::getArchTypeName(file->getArch());
  if (architecture != host_cpu().architecture) {
    refuse(fmt::format("it is for {}, not {}", architecture.str(), host_cpu().architecture));
  }

  orc::ExecutionSession& session = state_->session;
  session.setErrorReporter([state = state_.get()](llvm::Error error) {
    state->link_error = llvm::toString(std::move(error));
  });
  orc::SymbolMap imports;
  orc::SymbolLookupSet exports;
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    const uint32_t flags = must_get(symbol.getFlags());
    if ((flags & llvm::object::SymbolRef::SF_Global) == 0) continue;
    const llvm::StringRef name = must_get(symbol.getName());
    if ((flags & llvm::object::SymbolRef::SF_Undefined) == 0) {
      exports.add(session.intern(name));
    } else if (name != "_GLOBAL_OFFSET_TABLE_") {
      imports[session.intern(name)] = {orc::ExecutorAddr::fromPtr(library_function(name.str())),
                                       llvm::JITSymbolFlags::Exported};
    }
  }
  if (exports.empty()) return;

  orc::JITDylib& library = session.createBareJITDylib("kernel");
  if (!imports.empty()) must_succeed(library.define(orc::absoluteSymbols(std::move(imports))));
  must_succeed(state_->linker.add(library, std::move(bytes)));
  auto found = session.lookup(orc::makeJITDylibSearchOrder(&library), std::move(exports));
  if (!found) refuse(llvm::toString(found.takeError()) + " " + state_->link_error);
  for (const auto& [name, symbol] : *found) {
    state_->functions.emplace((*name).str(), symbol.getAddress().toPtr<ir::NativeFunction>());
  }
}

LoadedObject::LoadedObject(LoadedObject&&) noexcept = default;
LoadedObject& LoadedObject::operator=(LoadedObject&&) noexcept = default;
LoadedObject::~LoadedObject() = default;

ir::NativeFunction LoadedObject::function(std::string_view name) const {
  const auto found = state_->functions.find(name);
  if (found == state_->functions.end()) fail("the compiled code has no function '{}'", name);
  return found->second;
}

}  // namespace einforge::codegen
