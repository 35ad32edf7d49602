#include <CLI/CLI.hpp>
#include <cmath>
#include <memory>
#include <type_traits>

#include "cli/subcommands.h"
#include "cli/tuning.h"
#include "support/error.h"
#include "support/numbers.h"

namespace einforge::cli {
namespace {

template <class Number>
void add_limit(CLI::App& command, const std::string& flag, std::optional<Number>& limit,
               const std::string& type, const std::string& help) {
  const auto read = [flag, &limit](const std::string& text) {
    limit = to_number<Number>(text);
    if (limit && *limit > 0 && std::isfinite(static_cast<double>(*limit))) return;
    throw UsageError(fmt::format("{} must be a {}number above 0, but it is '{}'", flag,
                                 std::is_integral_v<Number> ? "whole " : "", text));
  };
  command.add_option_function<std::string>(flag, read, help)->type_name(type);
}

void add_tune(CLI::App& app, const TargetFn& target) {
  const auto options = std::make_shared<TuneOptions>();
  CLI::App& tune = *app.add_subcommand("tune", "Search for a faster plan, and record it");
  tune.callback([options, target] { tune_program(*options, target()); });
  add_program_options(tune, options->program);
  add_limit(tune, "--seconds", options->seconds, "SECONDS",
            fmt::format("How long to search ({}, with no --trials)", TuneOptions::kDefaultSeconds));
  add_limit(tune, "--trials", options->trials, "N", "How many candidates to measure");
  add_limit(tune, "--run-timeout", options->run_timeout, "SECONDS",
            "Drop a candidate that takes longer for one run");
  tune.add_option("--size", options->size, "Tune at each value, for a dispatch table")
      ->type_name("NAME=V1,V2,...");
  tune.add_option("-o,--output", options->output, "Where to write the plan or the table")
      ->type_name("FILE");
  tune.add_option("--curve", options->curve, "Where to write the progress, for `einforge plot`")
      ->type_name("FILE");
  tune.add_flag("--no-record", options->skips_records, "Leave the records as they are");
}

void add_records(CLI::App& app) {
  CLI::App& records =
      *app.add_subcommand("records", "List, export, import or merge tuning records");
  records.require_subcommand(1);
  records.add_subcommand("list", "List the records")->callback(list_records);

  const auto paths = std::make_shared<std::vector<std::string>>();
  records.add_subcommand("export", "Write the records as JSON")
      ->callback([paths] { export_records(paths->front()); })
      ->add_option("FILE", *paths, "Where to write them")
      ->expected(1)
      ->allow_extra_args(false)
      ->required();
  records.add_subcommand("import", "Add records, keeping the faster of two for one group")
      ->alias("merge")
      ->callback([paths] { import_records(*paths); })
      ->add_option("FILE", *paths, "Exports, or other records files")
      ->required();
}

}  // namespace

void add_tuning_commands(CLI::App& app, const TargetFn& target) {
  add_tune(app, target);
  add_records(app);
  CLI::App* command = app.add_subcommand("clean", "Remove the compiled code from the cache");
  const auto records = std::make_shared<bool>(false);
  command->add_flag("--records", *records, "Remove the tuning records too");
  command->callback([records] { clean(*records); });
}

}  // namespace einforge::cli
