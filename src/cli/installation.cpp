// What is installed, and what is missing.

#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bench/table.h"
#include "cli/doctor.h"
#include "cli/subcommands.h"
#include "codegen/host.h"
#include "devices/cuda/cublas.h"
#include "devices/cuda/nccl.h"
#include "driver/blueprint.h"
#include "driver/compile.h"
#include "driver/device_target.h"
#include "driver/shared_object.h"
#include "driver/version.h"
#include "ops/libraries/cblas.h"
#include "ops/libraries/onednn.h"
#include "runtime/threads.h"
#include "support/error.h"

namespace einforge::cli {
namespace {

/// What a search gave, or why it gave nothing.
struct Finding {
  bool is_found = false;
  std::string text;
};

Finding look_for(const std::function<std::string()>& find) {
  try {
    return {true, find()};
  } catch (const Error& problem) {
    std::string reason = problem.what();
    std::ranges::replace(reason, '\n', ' ');
    return {false, reason};
  }
}

Finding compiler_of(const device::Backend& vendor) {
  return look_for([&] { return vendor.compiler(); });
}

Finding devices_of(const device::Backend& vendor) {
  return look_for([&] {
    std::vector<std::string> names;
    for (const auto& device : driver::devices_of(vendor)) {
      names.push_back(fmt::format("{}: {}", names.size(), describe(device->profile())));
    }
    return fmt::to_string(fmt::join(names, "; "));
  });
}

std::string describe_host() {
  const Machine host = codegen::detect_machine("", runtime::default_threads().count);
  return fmt::format("{} ({}, {} threads)", host.cpu, host.isa, host.threads);
}

/// What it can do, and on what or why not more.
std::pair<std::string, std::string> abilities_of(const driver::Backend& backend) {
  if (const graph::Graph none; backend.is_android && driver::absence_of(driver::machine_for(
                                                         driver::job_for(backend, {none})))) {
    return {"compile", "for AArch64, as a project or an exported library"};
  }
  if (backend.build == driver::build_for_cpu) return {"run, tune", describe_host()};
  if (backend.name == "interpreter") return {"run", "the slow reference that judges the others"};
  if (backend.name == "emulator") return {"run", "a GPU's plan, slowly, with every access checked"};
  const Finding compiler = compiler_of(*backend.vendor);
  const Finding devices = devices_of(*backend.vendor);
  if (!compiler.is_found) {
    const bool says_more = !devices.is_found && devices.text != compiler.text;
    return {"print", says_more ? compiler.text + "; " + devices.text : compiler.text};
  }
  return {devices.is_found ? "run, tune" : "compile", devices.text};
}

}  // namespace

std::string describe(const device::Profile& profile) {
  return fmt::format("{} ({}, {} processors)", profile.name, profile.arch, profile.processors);
}

void list_backends() {
  std::vector<bench::Cells> rows;
  for (const driver::Backend& backend : driver::backends()) {
    const bool is_alias = !backend.alias_of.empty();
    auto [can, detail] = abilities_of(is_alias ? driver::find_backend(backend.alias_of) : backend);
    if (is_alias) detail = fmt::format("another name for {}", backend.alias_of);
    if (backend.threads) detail += fmt::format(", on {} thread", *backend.threads);
    rows.push_back({std::string(backend.name), can, detail});
  }
  fmt::print("{}", bench::format_table(rows, "<<<"));
}

void list_installation() {
  utsname system{};
  uname(&system);
  fmt::print("einforge {} on {} {} {}\nCPU: {}\n\n", driver::version(), system.sysname,
             system.release, system.machine, describe_host());
  std::vector<bench::Cells> rows;
  const auto add = [&](const std::string& name, const Finding& finding) {
    rows.push_back({name, finding.is_found ? "found" : "missing", finding.text});
  };
  const auto add_library = [&](const std::string& name,
                               const std::optional<std::string>& obstacle) {
    add(name, {!obstacle, obstacle.value_or("")});
  };
  add("C++ compiler", look_for([] { return driver::find_cxx_compiler().string(); }));
  add("Python", look_for([] { return find_python().string(); }));
  add_library("OpenBLAS", ops::cblas::obstacle());
  add_library("oneDNN", ops::onednn::obstacle());
  add_library("cuBLAS", devices::cublas::obstacle());
  add_library("NCCL", devices::nccl::obstacle());
  for (const driver::Backend& backend : driver::backends()) {
    if (!backend.vendor || !backend.alias_of.empty()) continue;
    const Finding compiler = compiler_of(*backend.vendor);
    const Finding devices = devices_of(*backend.vendor);
    if (!compiler.is_found && devices.text == compiler.text) {
      add(std::string(backend.name), compiler);
      continue;
    }
    add(fmt::format("{} compiler", backend.name), compiler);
    add(fmt::format("{} devices", backend.name), devices);
  }
  fmt::print("{}", bench::format_table(rows, "<<<"));
}

}  // namespace einforge::cli
