#include "aot/save.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include "aot/interfaces.h"
#include "aot/saved.h"
#include "codegen/archive.h"
#include "codegen/host.h"
#include "codegen/native.h"
#include "support/ascii.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"

namespace einforge::aot {
namespace {

namespace fs = std::filesystem;

using codegen::ObjectFile;
using Interface = void (*)(codegen::Glue&, const Library&, const Core&);

bool is_word_character(char c) { return is_ascii_letter(c) || is_digit(c) || c == '_'; }

/// "libmy-layer.a" gives "my_layer".
std::string name_of(const fs::path& path) {
  std::string name = path.stem();
  if (name.starts_with("lib") && name.size() > 3) name.erase(0, 3);
  std::ranges::replace_if(name, [](char c) { return !is_word_character(c); }, '_');
  return is_ascii_letter(name.front()) ? name : "kernel_" + name;
}

Library library_for(const Recipe& recipe, const fs::path& path, const SaveOptions& options) {
  const driver::Backend& backend = driver::find_backend(recipe.backend);
  if (backend.vendor) {
    fail(
        "a library is for the CPU, but the backend is '{}': use `einforge save` and `einforge "
        "compile` for a project that runs on the device",
        recipe.backend);
  }
  if (!backend.plans() || backend.emulates()) {
    fail("backend '{}' makes no code to put in a library: use 'cpu'", recipe.backend);
  }
  if (recipe.program.debug) {
    fail("a debug kernel needs einforge to run, so it cannot be a library: turn debug off");
  }
  const std::string name = options.name.value_or(name_of(path));
  if (name.empty() || !is_ascii_letter(name.front()) ||
      !std::ranges::all_of(name, is_word_character)) {
    fail("a library's name is a letter and then letters, digits or underscores, but this is '{}'",
         decode_text(name));
  }
  return make_library(recipe, name, options.targets ? *options.targets : default_targets(recipe));
}

std::vector<ObjectFile> objects_of(const Library& library, Interface interface) {
  const auto build = [&](codegen::Glue& glue) {
    interface(glue, library, define_core(glue, library));
  };
  std::vector<ObjectFile> objects;
  const auto add = [&](std::string bytes) {
    objects.push_back({fmt::format("{}.{}.o", library.name, objects.size()), std::move(bytes)});
  };
  add(codegen::Glue::compile(library.any_cpu, build));
  for (const Variant& variant : library.variants) {
    for (const Branch& branch : variant.branches) {
      if (branch.program.functions.empty()) continue;
      add(codegen::compile_object(branch.program.functions, variant.machine));
    }
  }
  return objects;
}

/// The C compiler, which knows where the C library and its start-up files are.
fs::path find_linker(const Machine& target) {
  const std::string_view architecture = codegen::architecture_of(target);
  const std::string system = target.triple.substr(target.triple.find("-linux"));
  const bool is_android = system.starts_with("-linux-android");
  if (!is_android && codegen::detect_machine("", 1).triple.starts_with(architecture)) {
    if (const auto linker = find_program({"cc", "gcc", "clang"})) return *linker;
    fail(
        "a shared library is linked by cc, gcc or clang, and none is on the PATH. On Debian, "
        "install gcc and libc6-dev. A static library (.a) needs no linker");
  }
  const std::string name =
      fmt::format("{}{}-{}", architecture, system, is_android ? "clang" : "gcc");
  if (const auto linker = find_program({name})) return *linker;
  fail(
      "a shared library for {} is linked by {}, which is not on the PATH. A static library (.a) "
      "needs no linker",
      is_android ? "Android" : architecture, name);
}

std::string link_shared(const Library& library) {
  const fs::path linker = find_linker(library.any_cpu);
  const TemporaryFolder folder;
  const fs::path result = folder.path() / "library.so";
  const fs::path exports = folder.path() / "exports.map";
  write_scratch_file(exports, "{ global: __tvm_ffi_*; local: *; };\n");
  std::vector<std::string> command{linker, "-shared",  "-o",
                                   result, "-Xlinker", "--version-script=" + exports.string()};
  for (const ObjectFile& object : objects_of(library, define_ffi_interface)) {
    command.push_back(folder.path() / fmt::format("{}.o", command.size()));
    write_scratch_file(command.back(), object.bytes);
  }
  command.insert(command.end(), {"-lm", "-ldl", "-pthread"});
  const Finished finished = run_program(command);
  if (finished.status != 0) {
    fail("{} could not link the library. On Debian, it needs libc6-dev. It said:\n{}",
         linker.string(), decode_text(finished.output));
  }
  return read_file(result, std::numeric_limits<size_t>::max());
}

/// The user named only the archive, so a header of theirs beside it must not be lost.
void refuse_foreign_header(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  std::string start(4 * kHeaderMark.size(), '\0');
  start.resize(InputFile(path).read(start));
  if (start.empty() || decode_text(start).starts_with(kHeaderMark)) return;
  fail("the library's header would replace '{}', which einforge did not make", path.string());
}

std::vector<fs::path> save_static(const Library& library, const fs::path& path) {
  const fs::path header_path = path.parent_path() / (library.name + ".h");
  refuse_foreign_header(header_path);
  AtomicFile archive(path);
  AtomicFile header(header_path);
  archive.write(codegen::make_archive(objects_of(library, define_c_interface)));
  header.write(c_header(library));
  for (AtomicFile* file : {&archive, &header}) file->sync();
  for (AtomicFile* file : {&archive, &header}) file->commit();
  return {path, header_path};
}

}  // namespace

std::vector<fs::path> save(const Recipe& recipe, const fs::path& path, const SaveOptions& options) {
  if (!path.has_filename()) {
    fail("cannot write '{}': expected the name of a file", path.string());
  }
  if (!recipe.program.defines.empty()) {
    fail(
        "a program with defines is built by a C++ compiler, so it cannot be saved or exported in "
        "this way: use `einforge save` and `einforge compile`");
  }
  const std::string extension = path.extension();
  constexpr auto kOtherCode =
      std::to_array<std::string_view>({".dll", ".dylib", ".lib", ".o", ".h"});
  if (std::ranges::find(kOtherCode, extension) != kOtherCode.end()) {
    fail("cannot write '{}': a library's name ends in .so or .a", path.string());
  }
  if (extension == ".a") return save_static(library_for(recipe, path, options), path);
  if (extension == ".so") {
    AtomicFile file(path);
    file.write(link_shared(library_for(recipe, path, options)));
    file.sync();
    file.commit();
  } else {
    write_saved(recipe, path);
  }
  return {path};
}

}  // namespace einforge::aot
