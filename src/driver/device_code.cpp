#include "driver/device_code.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "codegen/source/device_source.h"
#include "driver/code_cache.h"
#include "driver/version.h"
#include "runtime/stranded.h"
#include "runtime/view.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"

namespace einforge::driver {
namespace {

bool has_compiler(const device::Backend& backend) {
  try {
    std::ignore = backend.compiler();
    return true;
  } catch (const Error& problem) {
    inform(fmt::format("the source is not compiled: {}", problem.what()));
    return false;
  }
}

/// The devices that kernels or tensors have been made for.
struct Movers {
  struct Entry {
    std::string backend;
    std::unique_ptr<const runtime::Mover> mover;
  };

  static Movers& instance() {
    static auto& movers = *new Movers;
    return movers;
  }

  std::optional<Home> find(const DLTensor& tensor) {
    const std::scoped_lock lock(mutex);
    for (const auto& [device, entry] : made) {
      if (entry.mover->holds(tensor)) return Home{entry.backend, entry.mover.get()};
    }
    return std::nullopt;
  }

  std::mutex mutex;
  std::map<const device::Device*, Entry> made;
};

Movers::Entry make_mover(const DeviceTarget& target) {
  const DeviceTarget own{target.backend, target.device, "", target.device->profile()};
  const auto build = [own](const ir::Module& module, const ir::Exprs& variables) {
    const DeviceJob job{module, variables, {{.needs_values = true}, {true, true}}};
    return make_executable(own, job, load_job(own, job));
  };
  const auto all = devices_of(*target.backend);
  return {fmt::format("{}:{}", target.backend->name(),
                      std::ranges::find(all, target.device) - all.begin()),
          std::make_unique<runtime::Mover>(runtime::DeviceContext::of(target.device), build)};
}

/// What Backend::compile() makes of the source, from the cache if it is there.
std::string compile_for_device(const device::Backend& backend, const device::Source& source,
                               const device::Profile& profile) {
  const PassTimer timer("compile for the device");
  const auto root = settings::cache_dir();
  if (!root) return backend.compile(source, profile);
  const CodeCache cache(*root);
  const std::string key =
      digest(fmt::format("{}\n{}\n{}\n{} {}\n{}", version(), backend.name(), backend.compiler(),
                         profile.arch, fmt::join(profile.features, ","), source.text));
  if (auto binary = cache.load(key)) {
    inform("cache: found " + key);
    return *std::move(binary);
  }
  std::string binary = backend.compile(source, profile);
  if (binary.empty()) return binary;
  inform("cache: compiled " + key);
  cache.store(key, binary);
  return binary;
}

/// Prints and compiles. Without a device nothing is loaded, and without a compiler besides, it only
/// prints.
runtime::LoadedProgram load_program(const DeviceTarget& target, ir::DeviceProgram program,
                                    const externs::Callees& known = {}) {
  runtime::LoadedProgram loaded{.program = std::move(program), .callees = known};
  if (loaded.program.functions.empty()) return loaded;
  const device::Backend& backend = *target.backend;
  device::Source source;
  {
    const PassTimer timer("print source");
    source = codegen::source::print_device_functions(loaded.program.functions, backend.language(),
                                                     target.profile)
                 .whole();
  }
  if (dumps_enabled()) dump(backend.name(), source.text);
  loaded.kernels = source.kernels;
  if (!target.device && !has_compiler(backend)) return loaded;
  const std::string binary = compile_for_device(backend, source, target.profile);
  if (!target.device) return loaded;
  const PassTimer timer("load on the device");
  std::ignore = runtime::DeviceContext::of(target.device).stream();
  loaded.module = target.device->load(source, binary);
  return loaded;
}

}  // namespace

runtime::LoadedProgram load_job(const DeviceTarget& target, const DeviceJob& job,
                                lower::Indices indices) {
  return load_program(target,
                      lower::lower_for_device(job.module, target.profile, indices, job.checks),
                      job.callees);
}

std::unique_ptr<const runtime::Executable> make_executable(
    const DeviceTarget& target, DeviceJob job, runtime::LoadedProgram loaded,
    std::shared_ptr<const runtime::DeviceConstants> constants) {
  if (!target.device) return std::make_unique<runtime::Stranded>(target.absence);
  runtime::DeviceExecutable::Parts parts{.context = runtime::DeviceContext::of(target.device),
                                         .mover = &mover_of(target),
                                         .narrow = std::move(loaded),
                                         .constants = std::move(constants),
                                         .variables = job.variables,
                                         .accesses = job.accesses};
  parts.build_wide = [target, job = std::move(job)] {
    return load_job(target, job, lower::Indices::Wide);
  };
  return std::make_unique<runtime::DeviceExecutable>(std::move(parts));
}

const runtime::Mover& mover_of(const DeviceTarget& target) {
  const device::Device* device = target.require_device().get();
  Movers& movers = Movers::instance();
  const std::scoped_lock lock(movers.mutex);
  auto known = movers.made.find(device);
  if (known == movers.made.end()) known = movers.made.emplace(device, make_mover(target)).first;
  return *known->second.mover;
}

const runtime::Mover& mover_of(const Backend& backend) {
  return mover_of(DeviceTarget{backend.vendor, device_of(backend)});
}

Home home_of(const DLTensor& tensor, std::string_view title) {
  if (runtime::is_on_host(tensor)) return {};
  if (auto home = Movers::instance().find(tensor)) return *std::move(home);
  const DLDeviceType type = tensor.device.device_type;
  const std::string name = runtime::describe(tensor.device);
  // Only these have memory that another library can share.
  if (type != kDLCUDA && type != kDLCUDAManaged && type != kDLROCM) {
    fail("{}: expected a tensor on the CPU or on one of einforge's devices, got one on {}", title,
         name);
  }
  try {
    return {name, &mover_of(find_backend(name))};
  } catch (const Error& problem) {
    fail("{} is on {}, but: {}", title, name, problem.what());
  }
}

}  // namespace einforge::driver
