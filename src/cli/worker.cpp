#include "cli/worker.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>
#include <new>

#include "bench/subject.h"
#include "cli/source_writer.h"
#include "driver/device_target.h"
#include "driver/source.h"
#include "frontend/compute_v1.h"
#include "frontend/program_json.h"
#include "graph/externs.h"
#include "support/log.h"
#include "support/settings.h"
#include "tune/fingerprint.h"
#include "tune/records_json.h"
#include "tune/report.h"

namespace einforge::cli {
namespace {

/// A library that prints, as drivers do, must not write into the replies.
class Replies {
 public:
  Replies() : file_(fdopen(dup(STDOUT_FILENO), "w")) { dup2(STDERR_FILENO, STDOUT_FILENO); }

  void send(const Json& message) const {
    fmt::print(file_, "{}\n", json_text(message));
    std::fflush(file_);
  }

 private:
  std::FILE* file_;
};

class Work {
 public:
  Work(Json request, const Target& given, const Replies& replies)
      : request_(std::move(request)), given_(given), replies_(replies) {}

  Json answer() {
    const auto failure = [&](int status, std::string_view message, Json place = nullptr) {
      return Json{
          {"error",
           {{"status", status}, {"field", field_}, {"message", message}, {"place", place}}}};
    };
    try {
      const WarningCollector collector;
      Json reply = run();
      reply["warnings"] = collector.warnings();
      return reply;
    } catch (const ProgramError& mistake) {
      return failure(422, mistake.what(), {{"line", mistake.line()}, {"column", mistake.column()}});
    } catch (const InternalError& bug) {
      return failure(500, bug.what());
    } catch (const Error& problem) {
      return failure(status_, problem.what());
    } catch (const std::bad_alloc&) {
      return failure(413, "it needs more memory than a worker may have");
    }
  }

 private:
  Json run() {
    confine();
    const auto action = json_field<std::string>(request_, "action");
    field_ = "backend";
    const driver::Backend& backend =
        given_.variables.find_backend(json_field<std::string>(request_, "backend"));
    if (!has_printer(backend)) fail("'{}' has neither source nor timings", backend.name);
    std::optional<int> threads;
    if (request_.contains("threads")) threads = json_field<int>(request_, "threads");
    const Target target{backend, threads, false, given_.variables};
    Json reply = describe(target);
    if (action == "machine") return reply;

    const Program program = read();
    const driver::Job job = driver::job_for(backend, program.job(target));
    const std::string machine = tune::machine_key(driver::machine_for(job));
    reply["machine"] = machine;
    if (action == "inspect") {
      reply.update(inspect(program, target, job));
      return reply;
    }
    if (const auto wanted = json_field<std::string>(request_, "machine"); wanted != machine)
      fail("it is to be tuned on {}, but this is {}", wanted, machine);
    return tune(backend, job);
  }

  void confine() const {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != json_field<pid_t>(request_, "parent")) _exit(1);
    unsetenv("EINFORGE_SERVER");
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    if (!request_.contains("memory_bytes")) return;
    // A limit on addresses would stop drivers, which reserve terabytes.
    const auto bytes = json_field<rlim_t>(request_, "memory_bytes");
    const rlimit memory{bytes, bytes};
    setrlimit(RLIMIT_DATA, &memory);
  }

  static Json describe(const Target& target) {
    const driver::Backend& backend = target.backend;
    Json reply{{"device", "cpu"}};
    if (backend.vendor) {
      try {
        const DLDevice id = driver::device_of(backend)->id();
        reply["device"] = fmt::format("{}:{}", backend.vendor->name(), id.device_id);
      } catch (const Error& problem) {
        reply["obstacle"] = fmt::format("tuning needs a device, but {}", problem.what());
        // Source can still be printed, for the operator's architectures or else the default.
        const std::string arch = backend.vendor->default_profile().arch;
        const std::string list = settings::variable("EINFORGE_ARCH_LIST").value_or("") + "," + arch;
        if (!settings::hardware_config() && backend.hardware.empty() &&
            (backend.vendor->name() == "cuda" || backend.vendor->name() == "hip")) {
          setenv("EINFORGE_ARCH_LIST", list.c_str(), 1);
        }
      }
    }
    const graph::Graph none;
    const Machine machine =
        driver::machine_for(driver::job_for(backend, {.graph = none, .threads = target.threads}));
    const int cores = runtime::default_threads().count;
    if (const auto absence = driver::absence_of(machine)) reply["obstacle"] = *absence;
    if (!machine.gpu && machine.threads > cores)
      reply["obstacle"] = fmt::format("this machine measures with at most {} threads", cores);
    reply["machine"] = tune::machine_key(machine);
    reply["threads"] = machine.gpu ? 1 : machine.threads;
    return reply;
  }

  Program read() {
    Program program;
    if (request_.contains("compute_v1")) {
      field_ = "COMPUTE_V1";
      const auto text = json_field<std::string>(request_, "compute_v1");
      if (!frontend::parse_compute_v1(text).defines.empty())
        fail("defines are C++, which is not taken over the network");
      program = read_compute_v1(text, {});
    } else {
      check_tensors("inputs");
      check_tensors("constants");
      field_ = "program";
      program.parts = frontend::program_from_json(request_);
      program.graph = frontend::build_graph(program.parts);
    }
    if (const auto name = graph::extern_called_by(program.graph))
      fail("it calls the extern '{}', and externs are not taken over the network", *name);
    const double bytes = bench::tensor_bytes(program.graph);
    if (const double most = json_field(request_, "tensor_bytes", bytes); bytes > most) {
      status_ = 413;
      fail("its tensors take {:.0f} bytes, and may take at most {:.0f}", bytes, most);
    }
    return program;
  }

  /// Only so that a refusal names its field.
  void check_tensors(const char* list) {
    int position = 0;
    for (const Json& tensor : json_field<std::vector<Json>>(request_, list)) {
      field_ = fmt::format("{}[{}].type", list, position++);
      const frontend::Declaration declared = frontend::parse_declaration(
          json_field<std::string>(tensor, "name"), json_field<std::string>(tensor, "type"));
      if (!frontend::storage_type(declared.dtype))
        fail("{}", frontend::unknown_dtype_message(declared.dtype));
    }
  }

  [[nodiscard]] Json inspect(const Program& program, const Target& target, driver::Job job) const {
    job.plan = request_.contains("plan") ? json_field<std::string>(request_, "plan")
                                         : tune::recall(target.backend, job);
    const driver::Blueprint blueprint = driver::draw_blueprint(job, driver::machine_for(job));
    std::string source = program.compute_v1 ? SourceWriter(program, target).text_of(blueprint)
                                            : driver::print_source(blueprint);
    if (const auto state = request_.find("performance"); state != request_.end()) {
      source += trailer({json_field<double>(*state, "seconds"), json_field<int64_t>(*state, "step"),
                         json_field<int64_t>(*state, "planned_steps"),
                         json_field<bool>(*state, "completed")});
    }
    const driver::Planned& planned = blueprint.variants.front().planned;
    return {{"source", source},
            {"plan", plan::to_json(planned.plan)},
            {"explanation", planned.explanation}};
  }

  [[nodiscard]] Json tune(const driver::Backend& backend, const driver::Job& job) const {
    tune::Settings settings{.batch = 1, .commit = std::nullopt};
    if (request_.contains("seconds")) settings.seconds = json_field<double>(request_, "seconds");
    if (request_.contains("trials")) settings.trials = json_field<int64_t>(request_, "trials");
    if (request_.contains("part"))
      settings.part = {json_field<int>(request_, "part"), json_field<int>(request_, "parts")};
    settings.skips_groups = json_field(request_, "skips_groups", false);
    settings.known = tune::records_in(json_field<Json>(request_, "records"), "the request");

    tune::Report report;
    bool has_new_leader = false;
    settings.on_record = [&](const tune::Record& record) {
      const auto old = std::ranges::find(report.records, record.group, &tune::Record::group);
      const bool is_new = old == report.records.end();
      has_new_leader = has_new_leader || is_new || old->choices != record.choices;
      (is_new ? report.records.emplace_back() : *old) = record;
    };
    const auto take = [&](std::string plan) {
      if (plan != report.plan) report.step = report.progress.trials;
      report.plan = std::move(plan);
    };
    const auto on_round = [&](const tune::Progress& now, const std::function<std::string()>& plan) {
      report.progress = now;
      if (now.fraction >= 1) return;
      if (report.curve.empty())
        report.curve.push_back({.seconds = now.model_seconds, .model_seconds = now.model_seconds});
      if (std::exchange(has_new_leader, false)) {
        take(plan());
        report.curve.push_back(now);
      }
      tune::Stopwatch::pause([&] {
        replies_.send(to_json(report));
        if (std::string line; !std::getline(std::cin, line)) _exit(1);
      });
    };
    if (json_field(request_, "waits", false)) settings.on_round = on_round;
    tune::Outcome outcome = tune::search(backend, job, settings);
    report.progress = outcome.progress;
    report.curve = std::move(outcome.curve);
    take(std::move(outcome.plan));
    return to_json(report);
  }

  Json request_;
  const Target& given_;
  const Replies& replies_;
  std::string field_ = "request";  ///< What a refusal is about.
  int status_ = 422;
};

}  // namespace

void work(const Target& target) {
  const Replies replies;
  std::string line;
  if (!std::getline(std::cin, line)) return;  // Its parent has died.
  replies.send(Work(parse_json(line), target, replies).answer());
}

}  // namespace einforge::cli
