#include "cli/variables.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "cli/commands.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"

namespace einforge::cli {
namespace {

struct Meaningless {
  std::string_view names;
  std::string_view reason;
};

constexpr auto kMeaningless = std::to_array<Meaningless>({
    {"DEVICE_ID, DEV_ID", "kernels run on the CPU, so there is no device to choose"},
    {"HARDWARE_CONFIG, CUDA_ALL_ARCH, AMDGFX", "EINFORGE_ARCH_LIST chooses the instruction set"},
    {"BASE2", "it restricts the tiles of a GPU"},
    {"HTTP_PORT", "no server is started"},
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
  std::string word(trim(*value));
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (word != "0" && word != "1" && word != "false" && word != "true") refuse("0 or 1");
  return word == "1" || word == "true";
}

std::optional<int> Variable::whole_number(int least, int most) const {
  const auto value = text();
  if (!value) return std::nullopt;
  const auto number = parse_number<int>(*value);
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
  return {&backend, &threads,    &cache,   &compute, &defines,   &values, &check,
          &result,  &value_path, &verbose, &format,  &code_only, &dumps,  &device_name,
          &step,    &batch,      &config,  &commit,  &progress,  &timeout};
}

void warn_of_meaningless_variables() {
  // Other software sets names like WORKDIR too, so this is no error, and shows no value.
  for (const auto& [names, reason] : kMeaningless) {
    for (const std::string& name : split_at_commas(names)) {
      if (settings::variable(name.c_str())) warn(fmt::format("{} has no effect: {}", name, reason));
    }
  }
}

}  // namespace einforge::cli
