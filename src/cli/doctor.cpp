// `doctor --check`. A driver that crashes or hangs costs only its own device's part of the report.

#include "cli/doctor.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <vector>

#include "bench/self_test.h"
#include "bench/table.h"
#include "cli/doctor_races.h"
#include "cli/subcommands.h"
#include "driver/device_target.h"
#include "support/error.h"
#include "support/process.h"
#include "tune/budget.h"

namespace einforge::cli {
namespace {

/// Gives how many failed.
int run_self_test(const Target& target) {
  int failed = 0;
  for (const bench::Case& one : bench::self_test_cases()) {
    // The name comes first, so that the report shows where a crash was.
    fmt::print("  {:<28}", one.name);
    std::fflush(stdout);
    std::string verdict;
    try {
      bench::Subject got(bench::outline_of(one));
      bench::Subject want(bench::outline_of(one));
      got.compile({}, {target.backend, target.threads});
      want.compile({}, {driver::find_backend("interpreter"), target.threads});
      got.call();
      want.call();
      verdict = bench::agree(got, want) ? "ok" : "FAILED: the result is wrong";
    } catch (const Error& problem) {
      verdict = fmt::format("FAILED: {}", problem.what());
    }
    failed += verdict == "ok" ? 0 : 1;
    fmt::print("{}\n", verdict);
  }
  return failed;
}

/// The alarm ends a hang.
void check_here(const DoctorOptions& options, const Target& target) {
  alarm(options.seconds);
  const tune::Stopwatch watch;
  if (const int failed = run_self_test(target); failed > 0) fail("{} tests failed", failed);
  race_products(target, options.size, options.seconds - watch.seconds());
}

struct Patient {
  std::string backend;  ///< With the device's number.
  std::string title;
  bool has_rivals = false;  ///< It then gets more of the time.
};

std::vector<Patient> patients_of(const Target& target) {
  const bool is_chosen = target.variables.backend.text().has_value();
  if (is_chosen && !target.backend.vendor) {
    const std::string name(target.backend.name);
    return {{name, name, target.backend.build == driver::build_for_cpu}};
  }
  const auto chosen = is_chosen ? driver::device_of(target.backend) : nullptr;
  std::vector<Patient> patients;
  for (const driver::Backend& backend : driver::backends()) {
    if (!backend.vendor || !backend.alias_of.empty()) continue;
    if (is_chosen && backend.vendor != target.backend.vendor) continue;
    try {
      const auto devices = driver::devices_of(*backend.vendor);
      if (!is_chosen) std::ignore = backend.vendor->compiler();
      for (size_t i = 0; i < devices.size(); ++i) {
        if (target.backend.device && devices[i] != chosen) continue;
        const std::string name = fmt::format("{}:{}", backend.name, i);
        const device::Profile& profile = devices[i]->profile();
        const bool is_twin =
            i > 0 && chosen != devices[i] && devices[i - 1]->profile().name == profile.name;
        patients.push_back({name, fmt::format("{}, {}", name, describe(profile)),
                            !is_twin && (backend.name == "cuda" || backend.name == "hip")});
      }
    } catch (const Error&) {
      continue;  // The installation's list has said why.
    }
  }
  return patients;
}

/// Prints what a step printed, and says whether it succeeded.
bool report(const std::vector<std::string>& command) {
  std::fflush(stdout);
  const Finished finished = run_program(command);
  fmt::print("{}", finished.output);
  constexpr int kKilled = 128;
  if (finished.status == kKilled + SIGALRM) {
    fmt::print("\n  FAILED: the time ran out; --seconds gives it more\n");
  } else if (finished.status > kKilled) {
    fmt::print("\n  FAILED: the process ended with signal {}\n", finished.status - kKilled);
  }
  return finished.status == 0;
}

bool examine(const Patient& patient, const DoctorOptions& options, double seconds) {
  const auto whole = [](double left) {
    return std::to_string(std::max(static_cast<int>(left), 1));
  };
  const tune::Stopwatch watch;
  const std::string size = std::to_string(options.size);
  fmt::print("\n{}\n", patient.title);
  if (!report({"/proc/self/exe", "doctor", "--check", "--in-process", "--backend", patient.backend,
               "--matrix-size", size, "--seconds",
               whole(patient.has_rivals ? seconds / 2 : seconds)})) {
    return false;
  }
  if (!patient.has_rivals) return true;
  std::string python;
  try {
    python = find_python();
  } catch (const Error& problem) {
    fmt::print("  No race with PyTorch: {}\n", problem.what());
    return true;
  }
  // -P keeps the user's own modules in this folder from standing in for ours.
  return report({python, "-P", "-m", "_einforge_command.race", patient.backend, size,
                 whole(seconds - watch.seconds())});
}

}  // namespace

void check_devices(const DoctorOptions& options, const Target& target) {
  if (options.is_in_process) return check_here(options, target);
  const tune::Stopwatch watch;
  list_installation();
  const std::vector<Patient> patients = patients_of(target);
  if (patients.empty()) fail("there is no device to check; `--backend cpu` checks the CPU");
  const auto weight_of = [](const Patient& patient) { return patient.has_rivals ? 8.0 : 1.0; };
  double weights = 0;
  for (const Patient& patient : patients) weights += weight_of(patient);
  int failed = 0;
  for (const Patient& patient : patients) {
    const double seconds = (options.seconds - watch.seconds()) * weight_of(patient) / weights;
    weights -= weight_of(patient);
    failed += examine(patient, options, seconds) ? 0 : 1;
  }
  fmt::print("\n{} of {} passed, in {:.0f} s.\n", std::ssize(patients) - failed, patients.size(),
             watch.seconds());
  std::fflush(stdout);
  if (failed > 0) fail("the check failed; please paste all of this into a bug report");
}

}  // namespace einforge::cli
