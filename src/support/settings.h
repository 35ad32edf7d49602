#pragma once

// The only place that reads the environment. Each call reads it afresh, an empty variable counts as
// unset, and a bad value is an Error that names the variable.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace einforge::settings {

inline constexpr int kMaxThreads = 1024;

enum class LogLevel : uint8_t { Debug, Info, Warning, Error, Off };

std::optional<std::string> variable(const char* name);

/// EINFORGE_CACHE_DIR, else einforge/ in the user's cache folder. None for a user with no home.
std::optional<std::filesystem::path> cache_dir();

/// EINFORGE_CACHE_MB, in bytes.
int64_t cache_bytes();

/// EINFORGE_NUM_THREADS.
std::optional<int> num_threads();

/// EINFORGE_ARCH_LIST in lower case, split at commas, semicolons and spaces.
std::vector<std::string> arch_list();

/// EINFORGE_HARDWARE_CONFIG, or else Antares's HARDWARE_CONFIG: the name of a device's profile.
std::optional<std::string> hardware_config();

/// EINFORGE_BACKENDS: shared libraries that register backends, split at colons.
std::vector<std::filesystem::path> backend_libraries();

/// EINFORGE_JIT_VERBOSE: 1 times each pass, and 2 also prints its result.
int jit_verbosity();

/// EINFORGE_LOGLEVEL.
LogLevel log_level();

/// EINFORGE_LOGLEVEL where it is a number, which asks for calls to be logged; else 0.
int call_log_level();

/// EINFORGE_LOGDEST: "stderr", "stdout" or a file's path, with the process id for "%i". None leaves
/// the choice to the caller.
std::optional<std::string> log_destination();

/// EINFORGE_PERF_MAP, which is 0 or 1. Unset, it is whether perf started this process.
bool wants_perf_map();

/// EINFORGE_SERVER: the address of the tuning service.
std::optional<std::string> server();

/// EINFORGE_TOKEN: what that service asks of its clients.
std::optional<std::string> token();
/// `text` without white space at its ends. Refuses one that could not be sent in a header.
std::string checked_token(std::string_view text, std::string_view origin);

/// EINFORGE_MPI_LIBRARY: the file to load in place of the system's.
std::optional<std::string> mpi_library();

/// EINFORGE_SHARED_MEMORY, which is 1 by default: whether the ranks of one host use it.
bool wants_shared_memory();

/// Reads every setting, so that a bad one is refused before any work starts.
void validate();

}  // namespace einforge::settings
