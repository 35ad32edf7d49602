#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "net/http.h"

namespace einforge::server {

/// docs/service.md lists the limits.
struct Options {
  std::string host = "127.0.0.1";
  int port = 8880;
  std::optional<std::string> token;
  std::filesystem::path jobs_file, records_file;
  std::vector<std::string> worker;  ///< The command that does all work on programs.
  std::string backend = "cpu";      ///< For requests that name none.
  std::string antares_backend = "c-mcpu";
  std::optional<int> threads;
  std::vector<std::string> backends;  ///< Those to offer on the web page.

  net::Limits http;
  int queue = 100;
  double job_seconds = 600;
  double plan_seconds = 30;
  int64_t tensor_bytes = int64_t{1} << 30;
  int64_t memory_bytes = int64_t{8} << 30;  ///< Of each process that works on a program.
};

}  // namespace einforge::server
