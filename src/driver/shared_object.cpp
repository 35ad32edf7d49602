#include "driver/shared_object.h"

#include <dlfcn.h>

#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/process.h"
#include "support/settings.h"
#include "support/text.h"

namespace einforge::driver {
namespace {

/// Makes the compiler's messages name the user's file, and not our temporary copy of it.
std::string line_directive(std::string_view name) {
  std::string escaped;
  for (const unsigned char c : name) {
    const bool is_plain = c >= ' ' && c != '"' && c != '\\' && c != '?';
    escaped += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return fmt::format("#line 1 \"{}\"\n", escaped);
}

/// The first errors are the ones that count.
std::string first_lines(std::string_view output) {
  constexpr int kMostLines = 30;
  size_t end = 0;
  for (int line = 0; line < kMostLines && end != std::string_view::npos; ++line) {
    end = output.find('\n', end + 1);
  }
  return decode_text(trim(output.substr(0, end)));
}

}  // namespace

std::filesystem::path find_cxx_compiler() {
  if (const auto chosen = settings::variable("CXX")) {
    if (auto path = find_program({*chosen})) return *path;
    fail("CXX is '{}', but there is no such program", *chosen);
  }
  if (auto path = find_program({"c++", "g++", "clang++"})) return *path;
  fail(
      "this needs a C++ compiler, and none of c++, g++ and clang++ is on the PATH: install one "
      "(on Debian, `apt install g++`), or name it in CXX");
}

SharedObject::SharedObject(std::string_view text, std::string_view name,
                           const std::vector<std::string>& flags) {
  const PassTimer timer("compile C++");
  std::vector<std::string> command{find_cxx_compiler(), "-O2", "-fPIC", "-shared"};
  const TemporaryFolder folder;
  const std::filesystem::path source = folder.path() / "kernel.cpp";
  const std::filesystem::path library = folder.path() / "kernel.so";
  write_scratch_file(source, line_directive(name).append(text));

  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {source, "-o", library});
  const Finished finished = run_program(command);
  if (finished.status != 0) {
    fail("{} could not compile {}:\n{}", command[0], name, first_lines(finished.output));
  }
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail("{} was compiled, but cannot be loaded: {}", name, dlerror());
  handle_ = {handle, dlclose};
}

void* SharedObject::find(const std::string& symbol) const {
  return dlsym(handle_.get(), symbol.c_str());
}

ir::NativeFunction SharedObject::function(const std::string& symbol) const {
  void* address = find(symbol);
  if (address == nullptr) fail("the compiled code has no function '{}'", symbol);
  return reinterpret_cast<ir::NativeFunction>(address);
}

}  // namespace einforge::driver
