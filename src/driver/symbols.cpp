#include "driver/symbols.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <iterator>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "support/log.h"
#include "support/settings.h"

namespace einforge::driver {
namespace {

using Names = std::vector<std::string>;

void add_once(Names& names, const std::string& name) {
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
}

/// For each function, the tensors that its launches compute.
std::vector<Names> labels_of(const ir::Program& program) {
  std::vector<Names> labels(program.functions.size());
  for (const ir::Phase* phase : {&program.prepare, &program.run}) {
    for (const ir::Launch& launch : phase->launches) {
      add_once(labels[launch.function], launch.label);
    }
  }
  return labels;
}

std::string symbol_for(const Names& labels) { return "einforge_" + codegen::c_name(labels.at(0)); }

/// "einforge_y [m, s, y]", and then the other groups that share the code.
std::string describe(const ir::Function& function, const Names& labels) {
  Names stages;
  ir::visit(function.body, [&](const ir::Stmt& stmt) {
    const auto* write = ir::as<ir::Store>(stmt);
    if (write && write->buffer->scope != ir::Scope::Register) add_once(stages, write->buffer->name);
  });
  std::string text = symbol_for(labels);
  if (stages.size() > 1) text += fmt::format(" [{}]", fmt::join(stages, ", "));
  if (labels.size() > 1) {
    text += fmt::format(" or {}", fmt::join(labels.begin() + 1, labels.end(), ", "));
  }
  return text;
}

/// Anyone may have put something at that path, so only a plain file that is ours alone will do.
/// Other JITs in the process append to it too. Returns what went wrong, or nothing.
std::string append_to_own_file(const std::string& path, std::string_view text) {
  const int file =
      open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (file < 0) return std::generic_category().message(errno);
  std::string problem;
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      status.st_nlink != 1) {
    problem = "it is not a plain file of this user's";
  } else if (write(file, text.data(), text.size()) != std::ssize(text)) {
    problem = "it could not be written in full";
  }
  close(file);
  return problem;
}

}  // namespace

void name_functions(ir::Program& program) {
  const std::vector<Names> labels = labels_of(program);
  std::set<std::string> taken;
  for (size_t i = 0; i < labels.size(); ++i) {
    const std::string symbol = symbol_for(labels[i]);
    std::string& name = program.functions[i].name = symbol;
    for (int n = 2; !taken.insert(name).second; ++n) name = fmt::format("{}_{}", symbol, n);
  }
}

void tell_perf(const ir::Program& program, const std::shared_ptr<codegen::LoadedObject>& code) {
  if (!settings::wants_perf_map()) return;
  const std::vector<Names> labels = labels_of(program);
  std::string lines;
  for (size_t i = 0; i < labels.size(); ++i) {
    const ir::Function& function = program.functions[i];
    lines +=
        fmt::format("{:x} {:x} {}\n", reinterpret_cast<uintptr_t>(code->function(function.name)),
                    code->code_bytes(function.name), describe(function, labels[i]));
  }
  // perf looks nowhere else, whatever TMPDIR says.
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  if (const std::string problem = append_to_own_file(path, lines); !problem.empty()) {
    warn(fmt::format("perf will not know these kernels' names: '{}': {}", path, problem));
    return;
  }
  static std::mutex mutex;
  static auto& listed = *new std::vector<std::shared_ptr<codegen::LoadedObject>>();
  const std::scoped_lock lock(mutex);
  listed.push_back(code);
}

}  // namespace einforge::driver
