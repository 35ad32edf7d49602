#include "devices/cuda/toolkits.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "devices/cuda/abi.h"
#include "support/library.h"
#include "support/process.h"
#include "support/settings.h"

namespace einforge::devices {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

void append(Folders& folders, const Folders& more) {
  folders.insert(folders.end(), more.begin(), more.end());
}

Folders listed_in(const char* variable) {
  Folders folders;
  std::istringstream list(settings::variable(variable).value_or(""));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

/// The package folders of the Python whose program is `python`.
Folders packages_of(const fs::path& python) {
  const fs::path prefix = python.parent_path().parent_path();
  Folders folders;
  for (const fs::path& lib : {prefix / "lib", prefix / "local/lib"}) {
    std::error_code error;
    for (fs::directory_iterator entry(lib, error), end; !error && entry != end;
         entry.increment(error)) {
      if (!entry->path().filename().string().starts_with("python3")) continue;
      append(folders, {entry->path() / "site-packages", entry->path() / "dist-packages"});
    }
  }
  return folders;
}

/// Where pip may have put packages: beside einforge's own first, which is where PyTorch's are.
Folders package_folders() {
  Folders folders;
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(&package_folders), &own) != 0) {
    folders.push_back(fs::path(own.dli_fname).parent_path().parent_path().parent_path());
  }
  append(folders, listed_in("PYTHONPATH"));
  if (const auto python = settings::variable("EINFORGE_PYTHON")) {
    append(folders, packages_of(*python));
  }
  if (const auto python = find_program({"python3"})) append(folders, packages_of(*python));
  return folders;
}

/// The library folders of the toolkits that `variables` name, and of the one that has `compiler`.
Folders toolkit_folders(std::initializer_list<const char*> variables, const std::string& compiler) {
  Folders roots;
  for (const char* variable : variables) append(roots, listed_in(variable));
  if (const auto program = find_program({compiler})) {
    std::error_code error;
    const fs::path real = fs::canonical(*program, error);
    if (!error) roots.push_back(real.parent_path().parent_path());
  }
  Folders folders;
  for (const fs::path& root : roots) append(folders, {root / "lib64", root / "lib"});
  return folders;
}

bool is_loaded(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

/// A copy that is loaded comes first, so that a process never has two. A bare name comes last, for
/// the system to find.
std::vector<std::string> files_for(const std::vector<std::string>& names, const Folders& folders) {
  if (const auto loaded = std::ranges::find_if(names, is_loaded); loaded != names.end()) {
    return {*loaded};
  }
  std::vector<std::string> files;
  for (const fs::path& folder : folders) {
    for (const std::string& name : names) {
      std::error_code error;
      if (fs::exists(folder / name, error)) files.push_back(folder / name);
    }
  }
  files.insert(files.end(), names.begin(), names.end());
  return files;
}

}  // namespace

int cuda_driver_version() {
  Library library("", {"libcuda.so.1"}, "");
  decltype(abi::CudaDriver::version) ask = nullptr;
  library.bind(ask, "cuDriverGetVersion");
  int version = 0;
  return ask != nullptr && ask(&version) == abi::kSuccess ? version : 0;
}

std::vector<std::string> cuda_files(std::string_view library, std::string_view package) {
  // A driver runs what any toolkit of its own major version, or of an earlier one, has made.
  constexpr int kOldest = 12;
  constexpr int kNewestKnown = 13;
  const int driver = cuda_driver_version() / 1000;
  const int newest = driver == 0 ? kNewestKnown : std::max(driver, kOldest);

  std::vector<std::string> names;
  for (int major = newest; major >= kOldest; --major) {
    names.push_back(fmt::format("lib{}.so.{}", library, major));
  }
  Folders folders = listed_in("LD_LIBRARY_PATH");
  for (const fs::path& packages : package_folders()) {
    for (int major = newest; major > kOldest; --major) {
      folders.push_back(packages / fmt::format("nvidia/cu{}/lib", major));
    }
    folders.push_back(packages / "nvidia" / package / "lib");
  }
  append(folders, toolkit_folders({"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}, "nvcc"));
  folders.emplace_back("/usr/local/cuda/lib64");
  return files_for(names, folders);
}

std::vector<std::string> rocm_files(std::string_view library) {
  Folders folders = listed_in("LD_LIBRARY_PATH");
  // PyTorch's comes before a toolkit's: the streams of two runtimes do not mix.
  for (const fs::path& packages : package_folders())
    append(folders, {packages / "torch/lib", packages / "_rocm_sdk_core/lib"});
  append(folders, toolkit_folders({"ROCM_PATH", "CONDA_PREFIX"}, "hipcc"));
  folders.emplace_back("/opt/rocm/lib");
  const std::string name = fmt::format("lib{}.so", library);
  return files_for({name + ".7", name + ".6", name}, folders);
}

}  // namespace einforge::devices
