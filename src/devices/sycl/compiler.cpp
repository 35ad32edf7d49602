#include "devices/sycl/compiler.h"

#include <dlfcn.h>

#include <filesystem>
#include <vector>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/settings.h"
#include "support/text.h"

namespace einforge::devices::sycl {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostLibraryBytes = size_t{1} << 30;

fs::path find_compiler() {
  const auto chosen = settings::variable("EINFORGE_SYCL_COMPILER");
  if (auto path =
          find_program(chosen ? std::vector{*chosen} : std::vector<std::string>{"icpx", "acpp"}))
    return *std::move(path);
  if (chosen) fail("EINFORGE_SYCL_COMPILER: '{}' is no program", *chosen);
  fail(
      "there is no SYCL compiler. Install DPC++ (conda-forge's dpcpp_linux-64, with "
      "intel-opencl-rt for the CPU) or AdaptiveCpp, "
      "and put it on the PATH or name it in EINFORGE_SYCL_COMPILER.");
}

}  // namespace

std::string compiler_version() {
  static const std::string& version = *new std::string([] {
    const fs::path compiler = find_compiler();
    const Finished finished = run_program({compiler, "--version"});
    if (finished.status != 0)
      fail("{} does not run:\n{}", compiler.string(), trim(finished.output));
    return fmt::format("{} ({})", finished.output.substr(0, finished.output.find('\n')),
                       compiler.string());
  }());
  return version;
}

std::string build_library(const std::string& text) {
  const fs::path compiler = find_compiler();
  const TemporaryFolder folder;
  const fs::path source = folder.path() / "kernels.cpp";
  const fs::path library = folder.path() / "kernels.so";
  write_scratch_file(source, text);
  std::vector<std::string> command{
      compiler,
      "-std=c++17",
      "-O2",
      "-w",
      "-fPIC",
      "-shared",
      "-fno-strict-aliasing",
      source,
      "-o",
      library,
      "-Wl,-rpath," + (compiler.parent_path().parent_path() / "lib").string()};
  const std::string name = compiler.filename();
  if (!name.starts_with("acpp")) command.emplace_back("-fsycl");
  // Its default is fast-math.
  if (name.starts_with("icpx")) command.emplace_back("-fp-model=precise");
  const Finished finished = run_program(command);
  if (finished.status != 0)
    fail("{} could not compile the kernels:\n{}", name, trim(finished.output));
  return read_file(library, kMostLibraryBytes);
}

void* load_library(const std::string& bytes) {
  const TemporaryFolder folder;
  const fs::path library = folder.path() / "kernels.so";
  write_scratch_file(library, bytes);
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own.
  if (handle == nullptr) fail("SYCL's kernels could not be loaded: {}", dlerror());
  return handle;
}

}  // namespace einforge::devices::sycl
