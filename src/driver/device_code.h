#pragma once

// From a device's Module to code that runs there.

#include <memory>
#include <string>
#include <vector>

#include "driver/device_target.h"
#include "ir/program.h"
#include "lower/device/lower.h"
#include "runtime/device_executable.h"
#include "runtime/mover.h"

namespace einforge::driver {

/// A Module, and what its arguments and variables are.
struct DeviceJob {
  ir::Module module;
  ir::Exprs variables;
  std::vector<runtime::DeviceExecutable::Access> accesses;
  lower::Accesses checks = lower::Accesses::Trusted;
  externs::Callees callees;
};

runtime::LoadedProgram load_job(const DeviceTarget& target, const DeviceJob& job,
                                lower::Indices indices = lower::Indices::Narrow);

/// `loaded` is what load_job() gave. Without a device, the result refuses every call.
std::unique_ptr<const runtime::Executable> make_executable(
    const DeviceTarget& target, DeviceJob job, runtime::LoadedProgram loaded,
    std::shared_ptr<const runtime::DeviceConstants> constants = nullptr);

/// It lasts for good. Refuses a target without a device.
const runtime::Mover& mover_of(const DeviceTarget& target);
const runtime::Mover& mover_of(const Backend& backend);

/// Where a tensor is.
struct Home {
  std::string backend = "cpu";  ///< With the device's number: "cuda:0".
  const runtime::Mover* mover = nullptr;
};

/// Refuses a tensor on a device that no backend has. `title` is such as "operand '0'".
Home home_of(const DLTensor& tensor, std::string_view title);

}  // namespace einforge::driver
