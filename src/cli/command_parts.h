#pragma once

// What the files that read a part of the command line share.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <memory>

#include "cli/subcommands.h"
#include "support/numbers.h"

namespace einforge::cli {

/// CLI::Range lets NaN through.
inline CLI::Validator between(double least, double most) {
  return {[=](const std::string& text) {
            const double value = to_number<double>(text).value_or(NAN);
            if (value >= least && value <= most) return std::string();
            return fmt::format("expected a number from {} to {}, but it is '{}'", least, most,
                               text);
          },
          ""};
}

/// A Command has add_options_to() and run().
template <class Command>
void add_command(CLI::App& app, const TargetFn& target, const char* name, const char* help) {
  const auto command = std::make_shared<Command>();
  CLI::App* parser = app.add_subcommand(name, help);
  command->add_options_to(*parser);
  parser->callback([command, target] { command->run(target()); });
}

}  // namespace einforge::cli
