#pragma once

// A suite as it is written, before any sweep.

#include <filesystem>
#include <string>
#include <vector>

#include "bench/suite.h"

namespace einforge::bench {

struct Sweep {
  std::string name;
  std::vector<std::string> values;
  std::string where;
};

struct ProgramEntry {
  ProgramText text;
  std::vector<Sweep> params;
};

struct CaseEntry {
  std::string name;
  size_t program = 0;  ///< A position in SuiteFile::programs.
  std::vector<Sweep> params;
  std::string where;
};

struct SuiteFile {
  std::vector<ProgramEntry> programs;  ///< With those of the files that it includes.
  std::vector<Sweep> params;
  std::vector<CaseEntry> cases;  ///< One for each program, if the file lists none.
};

SuiteFile read_suite_file(const std::filesystem::path& path);

}  // namespace einforge::bench
