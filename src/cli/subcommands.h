#pragma once

// Commands that read their own part of the command line.

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace CLI {
class App;
}

namespace einforge::cli {

/// Reads the general options and the settings. Call it when a command starts to run.
using TargetFn = std::function<Target()>;

/// `export`.
void add_export_command(CLI::App& app, const TargetFn& target);
/// `bench`, `diff`, `plot` and `profile`.
void add_benchmark_commands(CLI::App& app, const TargetFn& target);
/// `tune`, `records` and `clean`.
void add_tuning_commands(CLI::App& app, const TargetFn& target);
/// `rest-server`, and the `worker` that it starts.
void add_server_commands(CLI::App& app, const TargetFn& target);

void add_completion_command(CLI::App& app);
/// What the last of `words`, which follow the command's own name, could become.
void print_completions(const CLI::App& app, const std::vector<std::string>& words);

/// The folder that holds the native command's bin/.
std::filesystem::path install_folder();

/// The Python that einforge is installed in. Refuses if there is none.
std::filesystem::path find_python();

/// Becomes that Python.
[[noreturn]] void exec_python(const std::vector<std::string>& arguments);

}  // namespace einforge::cli
