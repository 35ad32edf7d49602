#pragma once

// `einforge worker`, which the server and a cluster start for each piece of work. The protocol is
// private. A line of JSON on standard input has an "action", and each reply is a line of JSON:
//
//   "machine"  -> {"machine", "device", "threads"}
//   "inspect"  -> those, and {"source", "plan", "explanation", "obstacle"}
//   "tune"     -> a tune::Report. With "waits" there is also one after each trial, and the worker
//                 stands still until it reads an empty line.
//
// The last reply has "warnings", or else {"error": {"status", "field", "message", "place"}}.

#include "cli/commands.h"

namespace einforge::cli {

void work(const Target& target);

/// Whether it has source to show.
inline bool has_printer(const driver::Backend& backend) {
  return backend.plans() && !backend.emulates();
}

}  // namespace einforge::cli
