// Antares's commands: the bare run, `save`, `eval` and `compile`.

#include <memory>
#include <utility>

#include "cli/antares_tuning.h"
#include "cli/commands.h"
#include "cli/device_file.h"
#include "cli/evaluator.h"
#include "cli/kernel_file.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/project.h"
#include "cli/run_guard.h"
#include "cli/source_writer.h"
#include "cli/subject.h"
#include "driver/blueprint.h"
#include "driver/compile.h"
#include "graph/externs.h"
#include "runtime/threads.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultCompute =
    R"(- einstein_v2("output0[N, M] = input0[N, M] + input1[N, M]",)"
    R"( {"input0": "float32[1024, 512]", "input1": "float32[1024, 512]"}))";

int threads_of(const Target& target) {
  return target.backend.threads.value_or(target.threads.value_or(runtime::default_threads().count));
}

void print_source(std::string_view source) { fmt::print("{0}\n{1}\n{0}\n", rule(), trim(source)); }

/// Unless BACKEND says otherwise, a file for a device goes to the backend that it was saved for.
Target target_of_file(const KernelFile& file, const Target& given) {
  if (given.variables.backend.text() || !file.header.arch || file.header.backend.empty())
    return given;
  return {given.variables.find_backend(file.header.backend), given.threads, given.debug,
          given.variables};
}

/// Where the run that is reported takes place.
const driver::Backend& final_backend(const Target& target) {
  const Variables& variables = target.variables;
  if (!variables.final_device.text()) return target.backend;
  return variables.find_backend(name_of(target.backend), &variables.final_device);
}

std::unique_ptr<Subject> subject_of(const KernelFile& file, const Target& target) {
  if (target.backend.vendor) return subject_of(file, target_for(file, final_backend(target)));
  const graph::Graph none;
  const auto absence =
      driver::absence_of(driver::machine_for(driver::job_for(target.backend, {none})));
  if (absence) throw Error(*absence);
  return subject_of(file, threads_of(target), target.debug);
}

/// Warns of what a command that takes a saved file as it stands will pass over.
void warn_of_unused(const KernelFile& file, std::string_view command, const Target& target,
                    std::vector<const Variable*> unused) {
  warn_of_meaningless_variables(target.variables, target.backend);
  const Variables& variables = target.variables;
  const std::string& backend = file.header.backend;
  if (!backend.empty() && backend != name_of(target.backend)) {
    warn(fmt::format("'{}' was saved for {}, but the backend is {}", file.name, backend,
                     target.backend.name));
  }
  // Antares's users export COMPUTE_V1 and the like for a whole session, so those are no surprise.
  for (const Variable* variable : {&variables.compute, &variables.defines, &variables.format,
                                   &variables.device_name, &variables.batch, &variables.progress}) {
    if (variable->given) unused.push_back(variable);
  }
  unused.insert(unused.end(), {&variables.step, &variables.config, &variables.commit});
  if (values_of(variables) != file.header.values) unused.push_back(&variables.values);
  for (const Variable* variable : unused) {
    if (variable->text().value_or("0") == "0") continue;
    warn(fmt::format("{} has no effect: `{}` takes the file as it stands", variable->spelling(),
                     command));
  }
}

/// The program in a file's header. Only a check cannot do without it.
std::optional<Program> program_of(const KernelFile& file, bool is_needed) {
  if (!file.header.compute_v1) return std::nullopt;
  try {
    return read_compute_v1(*file.header.compute_v1, {.values = file.header.values});
  } catch (const Error& problem) {
    if (is_needed) fail("in the COMPUTE_V1 of '{}': {}", file.name, problem.what());
    warn(fmt::format("gflops are not counted, for in the COMPUTE_V1 of '{}': {}", file.name,
                     problem.what()));
  }
  return std::nullopt;
}

}  // namespace

void run_compute_v1(const std::optional<fs::path>& saved, const Target& target) {
  const Variables& variables = target.variables;
  warn_of_meaningless_variables(variables, target.backend);
  const Evaluation evaluation(variables, target.debug);
  const AntaresTuning tuning(target);
  const bool shows_source = variables.verbose.on_or(true) && !tuning.shows_only_bar();
  const bool runs = !variables.code_only.on_or(false);
  if (saved && !target.backend.plans()) {
    fail("backend '{}' has no source to save", target.backend.name);
  }
  if (saved) check_writable(*saved);

  const Program program =
      read_compute_v1(variables.compute.text().value_or(kDefaultCompute),
                      {variables.defines.text(), variables.values.text(), target.debug});
  if (const auto name = saved ? graph::extern_called_by(program.graph) : std::nullopt) {
    fail("the program calls the extern '{}', so it has no source to save", *name);
  }
  const SourceWriter writer(program, target);
  std::optional<Evaluator> evaluator;
  if (runs) evaluator.emplace(evaluation, globals_of(program.graph), &program.graph);

  driver::Job job = driver::job_for(target.backend, program.job(target));
  const AntaresTuning::OnImprovement save_now = [&](const std::string& plan,
                                                    const Performance& performance) {
    driver::Job better = job;
    better.plan = plan;
    const driver::Blueprint blueprint = driver::draw_blueprint(better, driver::machine_for(better));
    write_file(*saved, writer.text_of(blueprint) + trailer(performance));
  };
  tune::Settings settings{.run_timeout = evaluation.timeout};
  if (evaluator) settings.samples = evaluator->inputs();
  AntaresTuning::Choice choice =
      tuning.choose(job, std::move(settings), saved ? save_now : nullptr);
  job.plan = choice.plan;

  const auto compiled = driver::compile(final_backend(target), job);
  // Only the printed source lets the evaluator in between kernels.
  const bool runs_source = evaluation.dumps > 0 && has_source(*compiled);
  std::string source;
  if (shows_source || saved || runs_source) source = writer.text_of(*compiled);
  if (shows_source) print_source(source);
  if (evaluator) {
    const std::unique_ptr<Subject> subject =
        runs_source ? subject_of(parse_kernel_file(source, "kernel.cpp"), target)
                    : subject_of(compiled, program.graph);
    choice.performance.seconds = evaluator->evaluate(*subject, !tuning.shows_only_bar());
  }
  if (!saved) return;
  write_file(*saved,
             choice.performance.seconds > 0 ? source + trailer(choice.performance) : source);
}

void evaluate_file(const fs::path& path, const Target& given) {
  const Variables& variables = given.variables;
  const Evaluation evaluation(variables, given.debug);
  const bool shows_source = variables.verbose.on_or(true);
  const bool runs = !variables.code_only.on_or(false);
  const KernelFile file = read_kernel_file(path);
  const Target target = target_of_file(file, given);
  warn_of_unused(file, "eval", target, {});
  const std::optional<Program> program = program_of(file, evaluation.check);
  std::optional<Evaluator> evaluator;
  if (runs) evaluator.emplace(evaluation, file.globals, program ? &program->graph : nullptr);

  if (shows_source) print_source(file.text);
  std::unique_ptr<Subject> subject;
  try {
    if (!runs && target.backend.vendor) return check_builds(file, target_for(file, target.backend));
    if (!runs && target.backend.is_android) return check_builds(file);
    subject = subject_of(file, target);
  } catch (const Error&) {
    fmt::print("{}", kNoResult);
    throw;
  }
  if (evaluator) evaluator->evaluate(*subject, true);
}

void compile_file(const fs::path& path, const fs::path& folder, const Target& given) {
  const Variables& variables = given.variables;
  const KernelFile file = read_kernel_file(path);
  const Target target = target_of_file(file, given);
  warn_of_unused(file, "compile", target,
                 {&variables.check, &variables.result, &variables.value_path, &variables.dumps,
                  &variables.timeout});
  write_project(file, folder, target);
  if (variables.verbose.on_or(true)) {
    fmt::print("Wrote a project to '{}', where `make` builds and runs it.\n", folder.string());
  }
}

}  // namespace einforge::cli
