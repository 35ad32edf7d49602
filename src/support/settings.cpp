#include "support/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "support/ascii.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace einforge::settings {
namespace {

std::optional<int> whole_number(const char* name, int least, int most) {
  const auto text = variable(name);
  if (!text) return std::nullopt;
  const auto value = exact_number<int>(*text);
  if (!value || *value < least || *value > most) {
    fail("{} must be a whole number from {} to {}, but it is '{}'", name, least, most, *text);
  }
  return value;
}

std::vector<std::string> split(const std::string& text, std::string_view separators) {
  std::vector<std::string> entries;
  size_t begin = text.find_first_not_of(separators);
  while (begin != std::string::npos) {
    const size_t end = text.find_first_of(separators, begin);
    entries.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(separators, end);
  }
  return entries;
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::filesystem::path> cache_dir() {
  using std::filesystem::path;
  if (const auto chosen = variable("EINFORGE_CACHE_DIR")) return *chosen;
  if (const auto base = variable("XDG_CACHE_HOME")) return path(*base) / "einforge";
  if (const auto home = variable("HOME")) return path(*home) / ".cache" / "einforge";
  return std::nullopt;
}

int64_t cache_bytes() {
  return int64_t{whole_number("EINFORGE_CACHE_MB", 1, 1 << 30).value_or(1024)} << 20;
}

std::optional<int> num_threads() { return whole_number("EINFORGE_NUM_THREADS", 1, kMaxThreads); }

std::vector<std::string> arch_list() {
  return split(lower_case(variable("EINFORGE_ARCH_LIST").value_or("")), ",; \t");
}

std::optional<std::string> hardware_config() {
  const auto own = variable("EINFORGE_HARDWARE_CONFIG");
  return own ? own : variable("HARDWARE_CONFIG");
}

std::vector<std::filesystem::path> backend_libraries() {
  const std::vector<std::string> paths = split(variable("EINFORGE_BACKENDS").value_or(""), ":");
  return {paths.begin(), paths.end()};
}

int jit_verbosity() { return whole_number("EINFORGE_JIT_VERBOSE", 0, 2).value_or(0); }

LogLevel log_level() {
  constexpr std::array<std::pair<std::string_view, LogLevel>, 5> kLevels{{
      {"debug", LogLevel::Debug},
      {"info", LogLevel::Info},
      {"warning", LogLevel::Warning},
      {"error", LogLevel::Error},
      {"off", LogLevel::Off},
  }};
  const std::string text = variable("EINFORGE_LOGLEVEL").value_or("warning");
  for (const auto& [name, level] : kLevels) {
    if (name == lower_case(text)) return level;
  }
  if (call_log_level() > 0 || text == "0") return LogLevel::Warning;
  fail("EINFORGE_LOGLEVEL must be debug, info, warning, error, off or 0 to 5, but it is '{}'",
       text);
}

int call_log_level() {
  const char* text = std::getenv("EINFORGE_LOGLEVEL");
  return text != nullptr && text[0] >= '0' && text[0] <= '5' && text[1] == '\0' ? text[0] - '0' : 0;
}

std::optional<std::string> log_destination() {
  std::optional<std::string> path = variable("EINFORGE_LOGDEST");
  for (size_t at = 0; path && (at = path->find("%i", at)) != std::string::npos;)
    path->replace(at, 2, std::to_string(getpid()));
  return path;
}

bool wants_perf_map() {
  const std::optional<int> chosen = whole_number("EINFORGE_PERF_MAP", 0, 1);
  // perf sets this for the commands that it runs.
  return chosen ? *chosen == 1 : variable("PERF_BUILDID_DIR").has_value();
}

std::optional<std::string> server() { return variable("EINFORGE_SERVER"); }

std::optional<std::string> token() {
  const auto text = variable("EINFORGE_TOKEN");
  return text ? std::optional(checked_token(*text, "EINFORGE_TOKEN")) : std::nullopt;
}

std::string checked_token(std::string_view text, std::string_view origin) {
  constexpr size_t kLeast = 16;
  constexpr size_t kMost = 4096;
  text = trim(text);
  if (text.size() < kLeast || text.size() > kMost ||
      !std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("{} must have from {} to {} ASCII characters, and no spaces", origin, kLeast, kMost);
  }
  return std::string(text);
}

std::optional<std::string> mpi_library() { return variable("EINFORGE_MPI_LIBRARY"); }

bool wants_shared_memory() { return whole_number("EINFORGE_SHARED_MEMORY", 0, 1) != 0; }

void validate() {
  cache_bytes();
  wants_shared_memory();
  wants_perf_map();
  num_threads();
  jit_verbosity();
  log_level();
}

}  // namespace einforge::settings
