#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cli/doctor.h"
#include "cli/program.h"
#include "cli/subcommands.h"
#include "cli/variables.h"
#include "driver/version.h"
#include "externs/library.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

using namespace std::string_view_literals;

constexpr const char* kAntaresGroup = "Options of Antares's commands (none, save, eval, compile)";

void add_tensor_options(CLI::App& command, ProgramOptions& options) {
  command.add_option("FILE", options.file, "The program. Without it, COMPUTE_V1");
  command
      .add_option("-i,--input", options.inputs,
                  "A tensor that the program reads: a .npy file, or a type like 'float32[n:8, 4]'")
      ->type_name("NAME=FILE|TYPE")
      ->allow_extra_args(false);
  command.add_option("-c,--constant", options.constants, "A tensor whose values are fixed")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
}

constexpr std::string_view kTensorFlowRoute =
    R"(Nothing needs building: TensorFlow's tensors reach a kernel through DLPack, with no copy.

    import einforge, tvm_ffi
    import tensorflow as tf
    from tensorflow.experimental.dlpack import from_dlpack, to_dlpack

    kernel = einforge.compile("y[I] = x[I] * 2", {"x": "float32[n:8]"})

    def run(x):
        y = kernel(tvm_ffi.from_dlpack(to_dlpack(x)))
        return from_dlpack(y.__dlpack__())

Inside a tf.function, call tf.py_function(run, [x], tf.float32). For gradients, give
tf.custom_gradient the kernel that einforge.grad(kernel) makes.
)";

class CommandLine {
 public:
  explicit CommandLine(std::span<const char* const> words) : words_(words) {
    app_.set_version_flag("--version", fmt::format("einforge {}", driver::version()));
    app_.require_subcommand(0, 1)->fallthrough();
    app_.parse_complete_callback([this] { read_general_options(); });
    app_.add_flag("--debug", debug_, "Check every access, turn print() on, and keep symbols");
    app_.add_option("--extern", libraries_, "A library of C functions that the program may call")
        ->type_name("LIB.so")
        ->allow_extra_args(false);
    for (Variable* variable : variables_.all()) add_variable(*variable);

    add_antares_commands();
    CLI::App* run = command("run", "Run a program, or TVMScript, on .npy files",
                            [this] { run_file(program_, run_, target()); });
    add_tensor_options(*run, program_);
    run->add_option("-o,--output", run_.saved, "A tensor to save")
        ->type_name("NAME=FILE")
        ->allow_extra_args(false);
    add_plan_options(*run, program_);
    run->add_option("--function", run_.function, "Which function of a TVMScript module")
        ->type_name("NAME");
    run->add_flag("--as-written", run_.as_written, "Do not lift TVMScript to the planner");
    for (const auto add :
         {add_tuning_commands, add_export_command, add_benchmark_commands, add_server_commands}) {
      add(app_, [this] { return target(); });
    }
    add_small_commands();
    add_completion_command(app_);
  }

  void execute() {
    // A line that is still being typed would not parse.
    if (words_.size() > 3 && words_[1] == "completion"sv && words_[2] == "--for"sv)
      return print_completions(app_, {words_.begin() + 3, words_.end()});
    try {
      app_.parse(static_cast<int>(words_.size()), words_.data());
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return;
    } catch (const CLI::ParseError& problem) {
      throw UsageError(problem.what() + suggestion());
    }
    if (app_.get_subcommands().empty()) run_compute_v1(std::nullopt, target());
  }

 private:
  CLI::App* command(const std::string& name, const std::string& help, std::function<void()> body) {
    return app_.add_subcommand(name, help)->callback(std::move(body));
  }

  void add_variable(const Variable& variable) {
    const std::string help = fmt::format("{} [${}]", variable.help, variable.name);
    CLI::Option* option =
        variable.type == nullptr
            ? app_.add_flag(variable.flag, help)
            : app_.add_option(variable.flag)->description(help)->type_name(variable.type);
    if (variable.scope == Variable::Scope::Antares) option->group(kAntaresGroup);
  }

  void add_antares_commands() {
    antares_commands_ = {
        command("save", "Run COMPUTE_V1 as with no command, and write its source to a file",
                [this] { run_compute_v1(file_, target()); }),
        command("eval", "Run a saved file as it stands",
                [this] { evaluate_file(file_, target()); }),
        command("compile", "Make a stand-alone project of a saved file",
                [this] { compile_file(file_, folder_, target()); })};
    const auto is_named = [](const std::string& path) { return path.empty() ? "it is empty" : ""; };
    for (CLI::App* added : antares_commands_) {
      added->add_option("FILE", file_, "The kernel's source")->required()->check(is_named);
      added->footer("`einforge help` lists the variables and their flags.");
    }
    antares_commands_.back()->add_option("DIR", folder_, "Its folder")->required()->check(is_named);
  }

  void add_small_commands() {
    command("backends", "List the backends, and what each can do here", list_backends);
    CLI::App* doctor = command("doctor", "List what is installed and what is missing", [this] {
      if (doctor_.checks) return check_devices(doctor_, target());
      list_installation();
    });
    CLI::Option* check =
        doctor->add_flag("--check", doctor_.checks,
                         "Test each device, or BACKEND's, and race cuBLAS and PyTorch there");
    doctor->add_option("--seconds", doctor_.seconds, "The most that the check may take")
        ->check(CLI::Range(1, 86400))
        ->capture_default_str()
        ->needs(check);
    doctor->add_option("--matrix-size", doctor_.size, "The side of the matrices in the races")
        ->check(CLI::Range(64, 16384))
        ->capture_default_str()
        ->needs(check);
    doctor
        ->add_flag("--in-process", doctor_.is_in_process,
                   "Check one device, with no process of its own")
        ->group("")
        ->needs(check);
    command("check-backend", "Print the backend in effect",
            [this] { fmt::print("{}\n", target().backend.name); });
    command("torch-setup", "Check that PyTorch can use einforge; nothing needs building",
            [] { exec_python({"-P", "-m", "_einforge_command.torch_setup"}); });
    command("tf-setup", "Say how TensorFlow calls a kernel; nothing needs building",
            [] { fmt::print("{}", kTensorFlowRoute); });
    command("pwd", "Print the folder that einforge is installed in",
            [] { fmt::print("{}\n", install_folder().string()); });
    // The words after `exec` are Python's, however they look, so they are never parsed.
    app_.add_subcommand("exec", "Run the Python that einforge is installed in, with what follows")
        ->preparse_callback([this](size_t remaining) {
          read_general_options();
          const auto rest = words_.last(remaining);
          exec_python({rest.begin(), rest.end()});
        });
    command("help", "Print this help", [this] {
      fmt::print("{}",
                 app_.get_formatter()->make_help(&app_, "einforge", CLI::AppFormatMode::Normal));
    });
  }

  void read_general_options() {
    const CLI::App* chosen = app_.get_subcommands().empty() ? nullptr : app_.get_subcommands()[0];
    for (Variable* variable : variables_.all()) {
      const CLI::Option* option = app_.get_option(variable->flag);
      if (option->count() == 0) continue;
      variable->given = option->results().back();
      if (chosen != nullptr && !reads(*chosen, *variable)) {
        throw UsageError(
            fmt::format("`{}` does not take {}; that is for a run with no command, and for "
                        "`save`",
                        chosen->get_name(), variable->flag));
      }
    }
    variables_.export_settings();
  }

  [[nodiscard]] bool reads(const CLI::App& command, const Variable& variable) const {
    if (std::ranges::count(antares_commands_, &command) > 0) return true;
    switch (variable.scope) {
      case Variable::Scope::Everywhere: return true;
      case Variable::Scope::Program: return command.get_option_no_throw("--constant") != nullptr;
      case Variable::Scope::Antares: break;
    }
    return false;
  }

  [[nodiscard]] std::string suggestion() const {
    const std::vector<std::string> unknown = app_.remaining();
    std::vector<std::string> names;
    for (const CLI::App* known : app_.get_subcommands({})) names.push_back(known->get_name());
    return unknown.empty() ? "" : did_you_mean(unknown.front(), names);
  }

  [[nodiscard]] Target target() const {
    settings::validate();
    open_log();
    for (const std::string& library : libraries_) externs::add_library(library);
    const auto threads = variables_.threads.whole_number(1, settings::kMaxThreads);
    return {variables_.find_backend(variables_.backend.text().value_or("c-mcpu")), threads, debug_,
            variables_, !libraries_.empty()};
  }

  std::span<const char* const> words_;
  CLI::App app_{
      "Compiles tensor algebra to native kernels.\nWith no command, it compiles COMPUTE_V1, runs "
      "it and reports checksums and time, as Antares does.",
      "einforge"};
  Variables variables_;
  bool debug_ = false;
  std::vector<std::string> libraries_;
  std::vector<CLI::App*> antares_commands_;
  std::string file_;
  std::string folder_;
  ProgramOptions program_;
  RunOptions run_;
  DoctorOptions doctor_;
};

int report(const char* reason, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "einforge: %s\n", reason);
  if (status == 2) std::fputs("Run `einforge help` for the usage.\n", stderr);
  return status;
}

}  // namespace

void add_program_options(CLI::App& command, ProgramOptions& options) {
  add_tensor_options(command, options);
  command.add_option("--outputs", options.outputs, "The results, in order (the last statement's)")
      ->type_name("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_plan_options(CLI::App& command, ProgramOptions& options) {
  CLI::Option* plan =
      command
          .add_option("--plan", options.plan, "A plan or a dispatch table, from `einforge tune`")
          ->type_name("FILE");
  command
      .add_option_function<double>(
          "--tune",
          [&options](double seconds) {
            if (!(seconds >= 0) || std::isinf(seconds)) {
              throw UsageError(fmt::format("--tune must be 0 or more, but it is {}", seconds));
            }
            options.tune = seconds;
          },
          "Search this long for a faster plan first")
      ->type_name("SECONDS")
      ->excludes(plan);
}

int run_command_line(int argc, const char* const* argv) noexcept {
  try {
    CommandLine({argv, static_cast<size_t>(argc)}).execute();
    if (std::fflush(stdout) != 0) fail("cannot write to standard output");
    return 0;
  } catch (const UsageError& problem) {
    return report(problem.what(), 2);
  } catch (const std::bad_alloc&) {
    return report("out of memory", 1);
  } catch (const std::exception& problem) {
    return report(problem.what(), 1);
  }
}

}  // namespace einforge::cli
