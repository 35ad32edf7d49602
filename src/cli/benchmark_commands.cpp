#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/compare.h"
#include "bench/figures.h"
#include "bench/profile.h"
#include "bench/run.h"
#include "cli/command_parts.h"
#include "cli/output.h"
#include "cli/program.h"
#include "support/error.h"
#include "support/files.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) { return CLI::detail::to_lower(path.extension()); }

/// The part of a command line that picks cases from a suite.
struct Choice {
  std::vector<std::string> assignments;
  std::vector<std::string> only;

  void add_options_to(CLI::App& command) {
    command.add_option("PARAMS", assignments, "Values that replace the suite's, such as m=64,128")
        ->type_name("NAME=VALUE");
    command.add_option("--only", only, "The suite's cases to run; * and ? are wildcards")
        ->type_name("NAME")
        ->allow_extra_args(false)
        ->delimiter(',');
  }

  [[nodiscard]] std::vector<bench::Case> cases_in(const fs::path& suite) const {
    bench::Selection selection{.only = only};
    for (const std::string& text : assignments) {
      const auto [name, value] =
          split_assignment(text, "an argument after the suite", "NAME=VALUE");
      selection.overrides.push_back({name, value});
    }
    return bench::read_suite(suite, selection);
  }
};

bench::Defaults defaults_of(const Target& target) {
  if (target.debug) throw UsageError("--debug would time the checks, and not the kernel");
  return {target.backend, target.threads, isatty(STDERR_FILENO) != 0};
}

struct Bench {
  std::string suite;
  Choice choice;
  std::string output;
  bench::Turns turns;
  bool lists = false;
  std::pair<size_t, size_t> shard{1, 1};

  void add_options_to(CLI::App& command) {
    command.add_option("SUITE", suite, "A YAML file of programs and cases")->required();
    choice.add_options_to(command);
    CLI::Option* saves =
        command.add_option("-o,--output", output, "Save the result, as .json or .csv");
    saves->type_name("FILE");
    command.add_option("--rounds", turns.rounds, "How many turns each case gets (15)")
        ->check(between(1, 1000));
    command.add_option("--turn", turns.seconds, "The seconds of one turn (0.02)")
        ->check(between(0, 60));
    command.add_option("--shard", shard, "Run only every Nth case, from the Kth on")
        ->type_name("K/N")
        ->delimiter('/');
    command.add_flag("--list", lists, "Print the cases as JSON, and run nothing")->excludes(saves);
  }

  void run(const Target& target) const {
    if (!output.empty() && extension_of(output) != ".json" && extension_of(output) != ".csv") {
      throw UsageError(fmt::format("--output must end in .json or .csv, but it is '{}'", output));
    }
    const auto [first, step] = shard;
    if (first < 1 || first > step)
      throw UsageError(fmt::format("--shard needs K from 1 to N, but it is {}/{}", first, step));
    std::vector<bench::Case> cases;
    for (size_t number = 0; bench::Case & one : choice.cases_in(suite)) {
      if (number++ % step == first - 1) cases.push_back(std::move(one));
    }
    if (lists) {
      fmt::print("{}", bench::list_cases(cases));
      return;
    }
    if (!output.empty()) check_writable(output);
    const bench::Results results = bench::run_cases(cases, defaults_of(target), turns);
    const auto failed = std::ranges::count_if(
        results.rows, [](const bench::Row& row) { return !row.error.empty(); });
    if (!output.empty())
      write_file(output, extension_of(output) == ".csv" ? to_csv(results) : to_json(results));
    fmt::print("{}", bench::summarize(results));
    if (failed > 0) fail("{} of {} cases failed", failed, results.rows.size());
  }
};

struct Diff {
  std::string before;
  std::string after;
  double percent = 5;

  void add_options_to(CLI::App& command) {
    command.add_option("OLD", before, "A result, as JSON or CSV")->required();
    command.add_option("NEW", after, "Another")->required();
    command.add_option("--threshold", percent, "The smallest change that counts (5)")
        ->type_name("PERCENT")
        ->check(between(0, 1000));
  }

  void run(const Target& /*target*/) const {
    const bench::Results old_results = bench::read_results(before);
    const auto [report, regressions] =
        bench::compare(old_results, bench::read_results(after), percent / 100);
    fmt::print("{}", report);
    if (regressions > 0) fail("{} regression{}", regressions, regressions == 1 ? "" : "s");
  }
};

/// Puts `text` where the next program will read its standard input, and leaves no file behind.
void replace_standard_input(const std::string& text) {
  const std::unique_ptr<std::FILE, CloseFile> file(std::tmpfile());
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fflush(file.get()) != 0 || dup2(fileno(file.get()), STDIN_FILENO) < 0 ||
      lseek(STDIN_FILENO, 0, SEEK_SET) != 0) {
    fail("cannot write a temporary file: {}", std::strerror(errno));
  }
}

struct Plot {
  std::string kind;
  std::vector<std::string> files;
  std::string output;
  std::string title;

  void add_options_to(CLI::App& command) {
    command.add_option("KIND", kind, "What to draw")
        ->required()
        ->check(CLI::IsMember({"speedups", "roofline", "curve"}));
    command.add_option("FILES", files, "Results, or the curves of `einforge tune`")->required();
    command.add_option("-o,--output", output, "A .svg, .png or .pdf file (KIND.svg)")
        ->type_name("FILE");
    command.add_option("--title", title, "In place of the usual one");
  }

  void run(const Target& /*target*/) const {
    const std::string path = output.empty() ? kind + ".svg" : output;
    const std::string extension = extension_of(path);
    if (extension != ".svg" && extension != ".png" && extension != ".pdf") {
      throw UsageError(
          fmt::format("--output must end in .svg, .png or .pdf, but it is '{}'", path));
    }
    const auto figure_of = kind == "speedups"   ? bench::speedups_figure
                           : kind == "roofline" ? bench::roofline_figure
                                                : bench::curve_figure;
    replace_standard_input(figure_of({files.begin(), files.end()}));
    // -P keeps the user's own modules in this folder from standing in for ours.
    exec_python({"-P", "-m", "_einforge_command.plot", path, title});
  }
};

struct Profile {
  ProgramOptions options;
  Choice choice;
  double seconds = 0.3;

  void add_options_to(CLI::App& command) {
    add_program_options(command, options);
    add_plan_options(command, options);
    choice.add_options_to(command);
    command.add_option("--seconds", seconds, "How long to measure (0.3)")->check(between(0, 3600));
  }

  void run(const Target& target) const {
    const std::string extension = extension_of(options.file);
    if (extension == ".yaml" || extension == ".yml") {
      run_suite(target);
      return;
    }
    if (!choice.assignments.empty() || !choice.only.empty()) {
      throw UsageError(
          "--only and NAME=VALUE are for a suite, a .yaml file; a tensor needs --input");
    }
    const Program program = read_program(options, target);
    std::map<std::string, DLTensor> given;
    for (const auto& [name, value] : program.values) given.emplace(name, value);
    bench::Subject subject({program.graph, bench::choose_distributions(program.graph)}, given);
    subject.compile({}, defaults_of(target), choose_plan(options, program, target));
    bench::Roofline roofline;
    fmt::print("{}", bench::format_profile(bench::profile(subject, roofline, seconds)));
  }

  void run_suite(const Target& target) const {
    if (!options.inputs.empty() || !options.constants.empty() || !options.outputs.empty() ||
        !options.plan.empty() || options.tune != 0) {
      throw UsageError(
          "a suite gives its own tensors and plans; to tune its cases, add tune=SECONDS");
    }
    const bench::Defaults defaults = defaults_of(target);
    const std::vector<bench::Case> cases = choice.cases_in(options.file);
    bench::Roofline roofline;
    int failed = 0;
    for (const bench::Case& one : cases) {
      fmt::print("{}{}\n", &one == cases.data() ? "" : "\n", bench::describe(one.name, one.params));
      std::fflush(stdout);
      try {
        bench::Subject subject(bench::outline_of(one));
        subject.compile(one.flags, defaults);
        fmt::print("{}", bench::format_profile(bench::profile(subject, roofline, seconds)));
      } catch (const bench::Interrupted&) {
        throw;
      } catch (const Error& problem) {
        fmt::print("failed: {}\n", problem.what());
        ++failed;
      }
    }
    if (failed > 0) fail("{} of {} cases failed", failed, cases.size());
  }
};

}  // namespace

void add_benchmark_commands(CLI::App& app, const TargetFn& target) {
  add_command<Bench>(app, target, "bench", "Time the cases of a suite");
  add_command<Diff>(app, target, "diff",
                    "Compare two results of `bench`, and fail on a regression");
  add_command<Plot>(app, target, "plot", "Draw speed-ups, a roofline or a tuning curve");
  add_command<Profile>(app, target, "profile",
                       "Time each launch of a program, or of a suite's cases");
}

}  // namespace einforge::cli
