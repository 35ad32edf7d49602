#pragma once

// Measures the cases of a suite.

#include <string>
#include <vector>

#include "bench/results.h"
#include "bench/subject.h"
#include "bench/suite.h"

namespace einforge::bench {

/// Cases take turns, so that a disturbance costs each of them one sample and not one of them all.
struct Turns {
  int rounds = 15;
  double seconds = 0.02;
};

/// A case that fails gets a row with its error.
Results run_cases(const std::vector<Case>& cases, const Defaults& defaults, const Turns& turns);

/// A table, and then the errors.
std::string summarize(const Results& results);

/// As JSON, with each program, its tensors and their values, for other tools to run the same work.
std::string list_cases(const std::vector<Case>& cases);

}  // namespace einforge::bench
