#include <CLI/CLI.hpp>
#include <cstdlib>
#include <memory>

#include "cli/command_parts.h"
#include "cli/worker.h"
#include "server/server.h"
#include "support/error.h"
#include "support/files.h"
#include "support/settings.h"
#include "support/text.h"
#include "tune/records.h"

namespace einforge::cli {
namespace {

struct ServerCommand {
  server::Options options;
  Variable port{"HTTP_PORT", "--port"};
  std::string token_file;
  std::string jobs_file;

  void add_options_to(CLI::App& command) {
    command.add_option("--host", options.host, "The address; any but loopback needs a token")
        ->type_name("ADDRESS")
        ->capture_default_str();
    command.add_option(port.flag, port.given, "With 0, any that is free (8880) [$HTTP_PORT]")
        ->type_name("N");
    command.add_option("--token-file", token_file, "What clients must send [$EINFORGE_TOKEN]")
        ->type_name("FILE");
    command
        .add_option("--jobs-file", jobs_file,
                    "Where jobs are kept (jobs.sqlite in the cache folder)")
        ->type_name("FILE");
    const auto add_limit = [&](const char* flag, auto& limit, const char* help) {
      return command.add_option(flag, limit, help)->capture_default_str();
    };
    add_limit("--max-queue", options.queue, "Open jobs")->check(CLI::Range(1, 100'000));
    add_limit("--max-seconds", options.job_seconds, "For one job")->check(between(0.1, 1e7));
    add_limit("--max-plan-seconds", options.plan_seconds, "To plan one program")
        ->check(between(0.001, 3600));
    const CLI::AsSizeValue size(/*kb_is_1000=*/false);
    const CLI::Range positive(int64_t{1}, int64_t{1} << 50);
    add_limit("--max-body", options.http.body_bytes, "A request's body")
        ->transform(size)
        ->check(positive);
    add_limit("--max-tensors", options.tensor_bytes, "A program's inputs and outputs together")
        ->transform(size)
        ->check(positive);
    add_limit("--max-memory", options.memory_bytes, "Of each process that works on a program")
        ->transform(size)
        ->check(positive);
  }

  void run(const Target& target) {
    if (target.debug || target.has_externs)
      throw UsageError("the server takes neither --debug nor --extern");
    options.port = port.whole_number(0, 65535).value_or(options.port);
    options.token = token_file.empty()
                        ? settings::token()
                        : settings::checked_token(decode_text(read_file(token_file, 1 << 16)),
                                                  fmt::format("the token in '{}'", token_file));
    const auto records = tune::Records::default_path();
    if (!records) fail("there is no cache folder to keep records in; give --cache-dir");
    options.records_file = *records;
    options.jobs_file = records->parent_path() / "jobs.sqlite";
    if (!jobs_file.empty()) options.jobs_file = jobs_file;
    options.worker = {"einforge", "worker"};
    if (target.variables.backend.text())
      options.backend = options.antares_backend = target.backend.name;
    options.threads = target.threads;
    for (const driver::Backend& backend : driver::backends()) {
      if (backend.alias_of.empty() && has_printer(backend))
        options.backends.emplace_back(backend.name);
    }
    // Antares's variables are often exported for a whole shell, and workers must not follow them.
    for (const char* name : {"DEFINES", "VAMAP", "FORMAT", "EINFORGE_TOKEN"}) unsetenv(name);
    if (const auto& device = target.variables.device.given) setenv("DEVICE_ID", device->c_str(), 1);
    server::serve(std::move(options));
  }
};

}  // namespace

void add_server_commands(CLI::App& app, const TargetFn& target) {
  add_command<ServerCommand>(app, target, "rest-server",
                             "Serve source, plans and tuning over HTTP");
  app.add_subcommand("worker", "Do one piece of work for the server or a cluster")
      ->group("")
      ->callback([target] { work(target()); });
}

}  // namespace einforge::cli
