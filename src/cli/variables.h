#pragma once

// Antares's environment variables. Each has a flag, and the flag wins.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace einforge::driver {
struct Backend;
}

namespace einforge::cli {

/// The trimmed pieces between commas. Blank text has none.
std::vector<std::string> split_at_commas(std::string_view text);

struct Variable {
  /// Which commands read it.
  enum class Scope : uint8_t { Everywhere, Program, Antares };

  const char* name;
  const char* flag;
  const char* type;  ///< For the help. Null for a switch, whose bare flag means 1.
  const char* help;
  Scope scope = Scope::Antares;
  std::optional<std::string> given;  ///< By the flag.

  /// None if it is unset or empty.
  [[nodiscard]] std::optional<std::string> text() const;
  /// The flag if that was given, else the name.
  [[nodiscard]] std::string_view spelling() const { return given ? flag : name; }

  // These refuse a bad value as wrong usage.
  [[nodiscard]] bool on_or(bool otherwise) const;
  [[nodiscard]] std::optional<int> whole_number(int least, int most) const;
  [[noreturn]] void refuse(std::string_view expected) const;
};

struct Variables {
  using enum Variable::Scope;

  Variable backend{"BACKEND", "--backend", "NAME", "Where to run; see `einforge backends` (c-mcpu)",
                   Everywhere};
  Variable threads{"CPU_THREADS", "--cpu-threads", "N", "How many threads to use", Everywhere};
  Variable device{"DEVICE_ID", "--device-id", "N", "Which of the backend's devices to use (0)",
                  Everywhere};
  Variable hardware{"HARDWARE_CONFIG", "--hardware-config", "NAME",
                    "The device to plan for: A10, A100, H100, MI100, MI250, MI300 or generic",
                    Everywhere};
  Variable amd_arch{"AMDGFX", "--amdgfx", "ARCH",
                    "The AMD architecture to build for, such as gfx90a", Everywhere};
  Variable all_archs{"CUDA_ALL_ARCH", "--cuda-all-arch", nullptr,
                     "With no device, build for sm_75 to sm_90", Everywhere};
  Variable cache{"ANTARES_DRIVER_PATH", "--cache-dir", "DIR",
                 "Where compiled code and tuning records are kept", Everywhere};

  Variable compute{"COMPUTE_V1", "--compute", "TEXT", R"(The program: - einstein_v2("...", {...}))",
                   Program};
  Variable defines{"DEFINES", "--defines", "JSON",
                   R"json(C macros that the program may call: {"twice(x)": "(2 * (x))"})json",
                   Program};
  Variable values{"VAMAP", "--vamap", "NAME:VALUE,...", "Values of named sizes and `alter` scalars",
                  Program};

  Variable check{"CHECK", "--check", nullptr, "Compare every element with the reference's"};
  Variable result{"RESULT", "--result", "SUMS", "The expected checksums, with commas between"};
  Variable value_path{"VALUE_PATH", "--value-path", "DIR", "Where to look for INPUT.npy (.)"};
  Variable verbose{"VERBOSE", "--verbose", nullptr, "With =0, print only the report"};
  Variable format{"FORMAT", "--clang-format", nullptr, "Pass the source through clang-format"};
  Variable code_only{"CODE_ONLY", "--code-only", nullptr, "Build, but do not run"};
  Variable dumps{"AB_DEBUG", "--dump", "N", "Print what each kernel writes, in the first N runs"};
  Variable final_device{"DEV_ID", "--dev-id", "N", "The device for the run that is reported"};
  Variable device_name{"DEVICE_NAME", "--device-name", "TEXT", "A label for the saved header"};
  Variable step{"STEP", "--step", "N", "Tune first, for this many trials (0)"};
  Variable batch{"BATCH", "--batch", "N", "Trials in a round of tuning (16)"};
  Variable config{"CONFIG", "--config", "JSON", "A plan, or its file, in place of tuning"};
  Variable commit{"COMMIT", "--commit", "1|force", "Record what tuning finds"};
  Variable progress{"PROGRESS", "--progress", nullptr, "Show only a progress bar"};
  Variable timeout{"EXPECTED_TIMEOUT", "--expected-timeout", "SECONDS", "A bound on one run"};

  [[nodiscard]] std::vector<Variable*> all();

  /// Hands the library those that it has settings for. The programs that it starts then follow too.
  void export_settings() const;
  /// On the device that `number` names, or else DEVICE_ID.
  [[nodiscard]] const driver::Backend& find_backend(std::string_view name,
                                                    const Variable* number = nullptr) const;
};

/// Warns of each of Antares's variables that is set but has no meaning for this backend.
void warn_of_meaningless_variables(const Variables& variables, const driver::Backend& backend);

}  // namespace einforge::cli
