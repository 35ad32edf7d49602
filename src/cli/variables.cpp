#include "cli/variables.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "cli/commands.h"
#include "support/ascii.h"
#include "support/error.h"
#include "support/log.h"
#include "support/numbers.h"
#include "support/settings.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

struct Meaningless {
  std::string_view names;
  std::string_view reason;
};

constexpr auto kMeaningless = std::to_array<Meaningless>({
    {"BASE2", "the model and the tuner choose tiles"},
    {"HTTP_PORT", "only `rest-server` listens"},
    {"TVM, FUNC_NAME", "there is one code generator, which does not use TVM"},
    {"CODE_DEBUG, USING_GDB", "--debug makes kernels that a debugger can follow"},
    {"DXINIT, DXCOMPAT, LIB_ROOT", "it is for Antares's DirectX backend"},
    {"AGENT_URL, AGENT_OT, OT, REV, CSV", "it is for Antares's Xbox backend"},
    {"EMU, PROF", "it is for Antares's IPU backend"},
    {"PYTHON_EXEC", "`exec` runs the Python that einforge is installed in"},
    {"HTTP_SERVICE, WORKDIR, IS_WSL, DIR_SID, SPECIAL, COMMENTS, TENSORS_POOL, VAMAP_TENSOR",
     "it is internal to Antares"},
    {"TUNER", "there is one tuner"},
    {"INIT_CONFIG", "tuning starts from the model's plan and from the records"},
    {"RECORD", "COMMIT=1 records what tuning finds"},
    {"NO_SIMPLIFY", "indices are always simplified"},
    {"HOST_MODE", "it is for Antares's Makefile"},
});

}  // namespace

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> pieces;
  while (!trim(text).empty()) {
    const size_t end = std::min(text.find(','), text.size());
    pieces.emplace_back(trim(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::optional<std::string> Variable::text() const {
  if (!given) return settings::variable(name);
  return given->empty() ? std::nullopt : given;
}

bool Variable::on_or(bool otherwise) const {
  const auto value = text();
  if (!value) return otherwise;
  const std::string word = lower_case(trim(*value));
  if (word != "0" && word != "1" && word != "false" && word != "true") refuse("0 or 1");
  return word == "1" || word == "true";
}

std::optional<int> Variable::whole_number(int least, int most) const {
  const auto value = text();
  if (!value) return std::nullopt;
  const auto number = to_number<int>(*value);
  if (!number || *number < least || *number > most) {
    refuse(fmt::format("a whole number from {} to {}", least, most));
  }
  return number;
}

void Variable::refuse(std::string_view expected) const {
  throw UsageError(
      fmt::format("{} must be {}, but it is '{}'", spelling(), expected, text().value_or("")));
}

std::vector<Variable*> Variables::all() {
  return {&backend,      &threads,    &cache,    &compute,  &defines,   &values,  &check,
          &result,       &value_path, &verbose,  &format,   &code_only, &dumps,   &device_name,
          &step,         &batch,      &config,   &commit,   &progress,  &timeout, &device,
          &final_device, &hardware,   &amd_arch, &all_archs};
}

void Variables::export_settings() const {
  const auto set = [](const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
  };
  if (const auto folder = cache.text())
    set("EINFORGE_CACHE_DIR", std::filesystem::absolute(*folder));
  if (hardware.given) set("EINFORGE_HARDWARE_CONFIG", *hardware.given);
  std::vector<std::string> archs = settings::arch_list();
  if (const auto given = amd_arch.text()) {
    const std::string arch = lower_case(trim(*given));
    archs.insert(archs.begin(), arch.starts_with("gfx") ? arch : "gfx" + arch);
  }
  if (all_archs.on_or(false))
    archs.insert(archs.end(), {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90"});
  if (!archs.empty()) set("EINFORGE_ARCH_LIST", fmt::to_string(fmt::join(archs, ",")));
}

const driver::Backend& Variables::find_backend(std::string_view name,
                                               const Variable* number) const {
  constexpr int kMostDevices = 1023;
  const driver::Backend& named = driver::find_backend(trim(name));
  if (!named.vendor || name.find(':') != std::string_view::npos) return named;
  const auto chosen = (number != nullptr ? *number : device).whole_number(0, kMostDevices);
  return chosen ? driver::find_backend(fmt::format("{}:{}", named.name, *chosen)) : named;
}

void warn_of_meaningless_variables(const Variables& variables, const driver::Backend& backend) {
  for (const Variable* variable : {&variables.device, &variables.final_device, &variables.hardware,
                                   &variables.amd_arch, &variables.all_archs}) {
    const bool is_emulated = variable == &variables.hardware && backend.name == "emulator";
    if (backend.vendor || is_emulated || !variable->text()) continue;
    warn(fmt::format("{} has no effect: {} runs on the CPU", variable->spelling(), backend.name));
  }
  // Other software sets names like WORKDIR too, so this is no error, and shows no value.
  for (const auto& [names, reason] : kMeaningless) {
    for (const std::string& name : split_at_commas(names)) {
      if (settings::variable(name.c_str())) warn(fmt::format("{} has no effect: {}", name, reason));
    }
  }
}

}  // namespace einforge::cli
