#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "runtime/kernel.h"

namespace einforge::device {
class Backend;
}

namespace einforge::driver {

struct Backend;

/// What a backend is asked to build.
struct Job {
  const graph::Graph& graph;            ///< Has been through graph::insert_checks.
  std::span<const DLTensor> constants;  ///< Follows graph.constants. Only borrowed.
  std::optional<std::string> plan;      ///< A hint: a plan or a dispatch table, as JSON.
  std::optional<int> threads;           ///< Overrides the default.
  bool debug = false;                ///< Checks every access, and describes the code to debuggers.
  const Backend* backend = nullptr;  ///< Set by job_for(). Null stands for the CPU.
  /// Follows `constants`, or is empty. One that has an owner never changes, and need not be copied.
  std::span<const std::shared_ptr<const void>> owners;
};

/// What can be said about a kernel without running it.
struct Report {
  std::optional<std::string> plan;  ///< As JSON, from a backend that plans.
  std::string explanation;
  int64_t scratch_bytes = 0;  ///< At the sample sizes.
};

struct Blueprint;

struct Built {
  std::unique_ptr<const runtime::Executable> executable;
  Report report;
  std::shared_ptr<const Blueprint> blueprint;  ///< From a backend that plans.
};

struct Backend {
  std::string_view name;
  Built (*build)(const Job& job);
  std::optional<int> threads;                     ///< Overrides the Job's.
  std::shared_ptr<const device::Backend> vendor;  ///< Set for a device.
  std::optional<int> device;                      ///< Which of the vendor's, as in "cuda:1".
  std::string_view alias_of;                      ///< For one of Antares's names, einforge's own.
  std::string_view maker;     ///< Without a number, this maker's first device, if there is one.
  std::string_view hardware;  ///< Stands in where HARDWARE_CONFIG is not set.
  bool is_android = false;    ///< Whether its code is for an AArch64 phone.

  [[nodiscard]] bool plans() const;
  /// Whether it runs its plans in the loop interpreter, whose times say nothing.
  [[nodiscard]] bool emulates() const;
};

Built build_for_cpu(const Job& job);
Built build_for_interpreter(const Job& job);
Built build_for_device(const Job& job);
/// Plans for a GPU, and runs the plan in the loop interpreter.
Built build_for_emulator(const Job& job);

/// einforge's own names, those that are registered, then Antares's. They live for good.
std::vector<std::reference_wrapper<const Backend>> backends();

/// In any letter case, and with a device's number after a colon. Refuses an unknown name.
const Backend& find_backend(std::string_view name);

}  // namespace einforge::driver
