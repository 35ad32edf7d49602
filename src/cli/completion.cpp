// Shell completion. The shell asks the command itself, so a script never falls behind it.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <set>
#include <span>

#include "cli/subcommands.h"

namespace einforge::cli {
namespace {

constexpr std::string_view kBash = R"(_einforge() {
  mapfile -t COMPREPLY < <("$1" completion --for "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _einforge einforge
)";

constexpr std::string_view kZsh = R"zsh(_einforge() {
  local -a found=(${(f)"$($words[1] completion --for "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _einforge einforge
)zsh";

constexpr std::string_view kFish = R"fish(function _einforge
  set -l current (commandline -ct)
  einforge completion --for (commandline -opc)[2..-1] "$current" 2>/dev/null
end
complete -c einforge -a '(_einforge)'
)fish";

/// For the last of `words`. None leaves it to the shell, which offers files.
std::set<std::string> candidates(const CLI::App& app, std::span<const std::string> words) {
  std::vector<const CLI::App*> path{&app};
  for (const std::string& word : words.first(words.size() - 1)) {
    const auto named = path.back()->get_subcommands(
        [&](const CLI::App* command) { return command->check_name(word); });
    if (!named.empty()) path.push_back(named.front());
  }
  std::set<std::string> all;
  const std::string previous = words.size() > 1 ? words[words.size() - 2] : "";
  if (previous == "--backend") {
    for (const driver::Backend& backend : driver::backends()) all.emplace(backend.name);
    return all;
  }
  for (const CLI::App* command : path) {
    for (const CLI::Option* option : command->get_options()) {
      const bool is_previous = previous.starts_with('-') && option->check_name(previous);
      if (is_previous && option->get_items_expected_max() > 0) return {};
      if (!words.back().starts_with('-') || option->get_group().empty()) continue;
      for (const std::string& name : option->get_lnames()) all.insert("--" + name);
    }
  }
  for (const CLI::App* command : path.back()->get_subcommands({})) {
    if (!command->get_group().empty()) all.insert(command->get_name());
  }
  return all;
}

}  // namespace

void add_completion_command(CLI::App& app) {
  const auto shell = std::make_shared<std::string>();
  app.add_subcommand("completion", "Print a script that completes commands and flags")
      ->callback([shell] {
        fmt::print("{}", *shell == "bash" ? kBash : (*shell == "zsh" ? kZsh : kFish));
      })
      ->add_option("SHELL", *shell)
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
}

void print_completions(const CLI::App& app, const std::vector<std::string>& words) {
  for (const std::string& candidate : candidates(app, words)) {
    if (candidate.starts_with(words.back())) fmt::print("{}\n", candidate);
  }
}

}  // namespace einforge::cli
