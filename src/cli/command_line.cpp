#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <functional>
#include <new>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "cli/subcommands.h"
#include "driver/code_cache.h"
#include "driver/version.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultCompute =
    R"(- einstein_v2("output0[N, M] = input0[N, M] + input1[N, M]",)"
    R"( {"input0": "float32[1024, 512]", "input1": "float32[1024, 512]"}))";

/// One of Antares's variables, and the flag that overrides it.
class Setting {
 public:
  Setting(const char* variable, const char* flag) : variable_(variable), flag_(flag) {}

  void add_option_to(CLI::App& app, const std::string& type, const std::string& help) {
    option_ = app.add_option(flag_, given_, explain(help))->type_name(type);
  }

  /// The bare flag means 1, and `--flag=0` turns it off.
  void add_switch_to(CLI::App& app, const std::string& help) {
    option_ = app.add_flag(flag_, given_, explain(help));
  }

  [[nodiscard]] bool has_flag() const { return option_->count() > 0; }

  [[nodiscard]] std::optional<std::string> text() const {
    return has_flag() ? given_ : settings::variable(variable_);
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    throw UsageError(fmt::format("{} must be {}, but it is '{}'", has_flag() ? flag_ : variable_,
                                 expected, text().value_or("")));
  }

  [[nodiscard]] bool on_or(bool otherwise) const {
    const auto value = text();
    if (!value) return otherwise;
    const std::string word = CLI::detail::to_lower(std::string(trim(*value)));
    if (word != "0" && word != "1" && word != "false" && word != "true") refuse("0 or 1");
    return word == "1" || word == "true";
  }

 private:
  [[nodiscard]] std::string explain(const std::string& help) const {
    return fmt::format("{} [${}]", help, variable_);
  }

  const char* variable_;
  const char* flag_;
  std::string given_;
  CLI::Option* option_ = nullptr;
};

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  text = trim(text);
  Number value{};
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (problem != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::vector<TensorFile> tensor_files(std::string_view flag, const std::vector<std::string>& pairs) {
  std::vector<TensorFile> files;
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == pair.size()) {
      throw UsageError(fmt::format("{} must be NAME=FILE, but it is '{}'", flag, pair));
    }
    files.push_back({pair.substr(0, equals), pair.substr(equals + 1)});
  }
  return files;
}

void refuse_shared_files(const std::vector<TensorFile>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (fs::absolute(outputs[i].path).lexically_normal() !=
          fs::absolute(outputs[j].path).lexically_normal()) {
        continue;
      }
      throw UsageError(fmt::format("outputs '{}' and '{}' would both be saved as '{}'",
                                   outputs[j].name, outputs[i].name, outputs[i].path.string()));
    }
  }
}

void clean() {
  const auto root = settings::cache_dir();
  if (!root) fail("there is no cache folder, since neither HOME nor EINFORGE_CACHE_DIR is set");
  const driver::CodeCache cache(*root);
  fmt::print("Removed {} files from {}\n", cache.clear(), cache.folder().string());
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("einforge {}", driver::version()));
    app_.require_subcommand(0, 1)->fallthrough();
    backend_.add_option_to(app_, "NAME", "Where to run; see `einforge backends` (c-mcpu)");
    threads_.add_option_to(app_, "N", "How many threads to use");
    compute_.add_option_to(app_, "TEXT", "The program: - einstein_v2(\"...\", {...})");
    check_.add_switch_to(app_, "Compare every element with the reference evaluator's");
    result_.add_option_to(app_, "SUMS", "The expected checksums, with commas between");
    value_path_.add_option_to(app_, "DIR", "Where to look for INPUT.npy (.)");
    verbose_.add_switch_to(app_, "With =0, print only the report");

    CLI::App* run = command("run", "Run a program file on .npy files", [this] { run_program(); });
    run->add_option("FILE", program_, "The program, in the einsum language")->required();
    for (auto* option : {run->add_option("-i,--input", inputs_, "A tensor that the program reads"),
                         run->add_option("-o,--output", outputs_, "A tensor to save")}) {
      option->type_name("NAME=FILE")->allow_extra_args(false);
    }
    command("backends", "List the backends", [] {
      for (const driver::Backend& backend : driver::backends()) fmt::print("{}\n", backend.name);
    });
    command("check-backend", "Print the backend in effect",
            [this] { fmt::print("{}\n", target().backend.name); });
    command("clean", "Remove the compiled code from the cache", clean);
    for (const auto add : {add_tuning_commands, add_export_command, add_benchmark_commands}) {
      add(app_, [this] { return target(); });
    }
    command("help", "Print this help", [this] {
      fmt::print("{}",
                 app_.get_formatter()->make_help(&app_, "einforge", CLI::AppFormatMode::Normal));
    });
  }

  void execute(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return;
    } catch (const CLI::ParseError& problem) {
      throw UsageError(problem.what() + suggestion());
    }
    if (app_.get_subcommands().empty()) evaluate(evaluation(), target());
  }

 private:
  CLI::App* command(const std::string& name, const std::string& help, std::function<void()> body) {
    command_names_.push_back(name);
    return app_.add_subcommand(name, help)->callback([this, name, body = std::move(body)] {
      if (compute_.has_flag() || check_.has_flag() || result_.has_flag() ||
          value_path_.has_flag() || verbose_.has_flag()) {
        throw UsageError(
            fmt::format("`{}` takes only --backend and --cpu-threads of the general "
                        "options; the others are for a run with no command",
                        name));
      }
      body();
    });
  }

  [[nodiscard]] std::string suggestion() const {
    const std::vector<std::string> unknown = app_.remaining();
    return unknown.empty() ? "" : did_you_mean(unknown.front(), command_names_);
  }

  [[nodiscard]] Target target() const {
    settings::validate();
    open_log();
    std::optional<int> threads;
    if (const auto text = threads_.text()) {
      threads = parse_number<int>(*text);
      if (!threads || *threads < 1 || *threads > settings::kMaxThreads) {
        threads_.refuse(fmt::format("a whole number from 1 to {}", settings::kMaxThreads));
      }
    }
    return {driver::find_backend(trim(backend_.text().value_or("c-mcpu"))), threads};
  }

  [[nodiscard]] Evaluation evaluation() const {
    Evaluation evaluation;
    evaluation.compute_v1 = compute_.text().value_or(kDefaultCompute);
    evaluation.check = check_.on_or(false);
    evaluation.verbose = verbose_.on_or(true);
    evaluation.value_path = value_path_.text().value_or(".");
    if (!fs::is_directory(evaluation.value_path)) value_path_.refuse("a folder");
    std::istringstream sums(result_.text().value_or(""));
    for (std::string sum; std::getline(sums, sum, ',');) {
      const auto value = parse_number<double>(sum);
      if (!value) result_.refuse("numbers with commas between");
      evaluation.checksums.push_back(*value);
    }
    return evaluation;
  }

  void run_program() const {
    const std::vector<TensorFile> outputs = tensor_files("--output", outputs_);
    refuse_shared_files(outputs);
    run_file(program_, tensor_files("--input", inputs_), outputs, target());
  }

  CLI::App app_{
      "Compiles tensor algebra to native kernels.\nWith no command, it compiles COMPUTE_V1, runs "
      "it and reports checksums and time, as Antares does.",
      "einforge"};
  std::vector<std::string> command_names_;
  Setting backend_{"BACKEND", "--backend"};
  Setting threads_{"CPU_THREADS", "--cpu-threads"};
  Setting compute_{"COMPUTE_V1", "--compute"};
  Setting check_{"CHECK", "--check"};
  Setting result_{"RESULT", "--result"};
  Setting value_path_{"VALUE_PATH", "--value-path"};
  Setting verbose_{"VERBOSE", "--verbose"};
  std::string program_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

int report(const char* reason, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "einforge: %s\n", reason);
  if (status == 2) std::fputs("Run `einforge help` for the usage.\n", stderr);
  return status;
}

}  // namespace

int run_command_line(int argc, const char* const* argv) noexcept {
  try {
    CommandLine().execute(argc, argv);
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
