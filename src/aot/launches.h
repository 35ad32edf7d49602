#pragma once

// The launches of a Branch as code: what runtime/executor.h does, in a library that has no runtime.

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "aot/library.h"
#include "aot/statuses.h"
#include "codegen/glue.h"

namespace einforge::aot {

/// The words of the header's `einforge_threads`.
enum ThreadsField : uint8_t { kWorkers, kParallelFor, kContext };

/// The words that say where a run failed.
enum FaultField : uint8_t { kFaultIndex, kFaultExtent, kFaultIsSet, kFaultWords };

class Launches {
 public:
  Launches(codegen::Glue& glue, ProgramStatuses& statuses);

  /// Defines (sizes*, workers) -> the bytes of workspace, or -1 if a size is too large.
  codegen::Word define_measure(const Branch& branch);

  /// Defines (arguments*, sizes*, workspace, threads*, fault*) -> status, for sizes that measure.
  codegen::Word define_run(const Branch& branch);

 private:
  codegen::Word constant(const Branch& branch, int number);

  codegen::Glue& glue_;
  ProgramStatuses& statuses_;
  codegen::Word launch_;
  /// By contents, so that branches which pack alike share a copy.
  std::unordered_map<std::string_view, codegen::Word> constants_;
  int64_t constant_bytes_ = 0;
};

}  // namespace einforge::aot
