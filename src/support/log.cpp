#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>
#include <memory>
#include <utility>

#include "support/error.h"
#include "support/settings.h"

namespace einforge {
namespace {

thread_local std::vector<std::string>* collected_warnings = nullptr;

// Messages are rare, so each opens its destination anew: no state is shared between threads or
// inherited by a fork, and a changed setting takes effect at once.
spdlog::logger make_logger() {
  const std::string destination = settings::log_destination().value_or("stderr");
  if (destination == "stderr" || destination == "stdout") {
    using Sink = spdlog::sinks::stdout_sink_base<spdlog::details::console_nullmutex>;
    spdlog::logger logger("einforge",
                          std::make_shared<Sink>(destination == "stderr" ? stderr : stdout));
    logger.set_pattern("[%n] %l: %v");
    return logger;
  }
  try {
    return {"einforge", std::make_shared<spdlog::sinks::basic_file_sink_st>(destination)};
  } catch (const spdlog::spdlog_ex& problem) {
    fail("EINFORGE_LOGDEST must be stderr, stdout or a writable file: {}", problem.what());
  }
}

void write(spdlog::level::level_enum level, std::string_view message) {
  make_logger().log(level, spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace

void warn(std::string_view message) {
  if (settings::log_level() > settings::LogLevel::Warning) return;
  if (collected_warnings != nullptr) collected_warnings->emplace_back(message);
  if (collected_warnings == nullptr || settings::log_destination()) {
    write(spdlog::level::warn, message);
  }
}

void inform(std::string_view message) {
  if (settings::log_level() <= settings::LogLevel::Info) write(spdlog::level::info, message);
}

void log_line(std::string_view message) { write(spdlog::level::info, message); }

void open_log() {
  if (settings::log_destination()) make_logger();
}

WarningCollector::WarningCollector() : outer_(std::exchange(collected_warnings, &warnings_)) {}

WarningCollector::~WarningCollector() { collected_warnings = outer_; }

PassTimer::~PassTimer() {
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start_;
  try {
    if (settings::jit_verbosity() == 0) return;
    write(spdlog::level::info, fmt::format("{:<28}{:9.3f} ms", pass_, took.count()));
  } catch (const std::exception& problem) {
    // A destructor cannot refuse a setting that went bad in the middle of a compilation.
    std::fprintf(stderr, "[einforge] error: %s\n", problem.what());
  }
}

bool dumps_enabled() { return settings::jit_verbosity() >= 2; }

void dump(std::string_view title, std::string_view text) {
  write(spdlog::level::info, fmt::format("{}\n{}", title, text));
}

}  // namespace einforge
