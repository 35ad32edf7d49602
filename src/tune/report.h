#pragma once

// What a search in another process has found so far. It crosses the wire, and jobs keep it.

#include <string>
#include <vector>

#include "support/json.h"
#include "tune/tune.h"

namespace einforge::tune {

struct Report {
  Progress progress;
  std::vector<Progress> curve;  ///< The start, each improvement, and the end.
  std::vector<Record> records;  ///< The leader of each unit that was searched.
  std::string plan;             ///< As JSON. Empty until something is measured.
  int64_t step = 0;             ///< The trial that found the plan.
};

Json to_json(const Progress& progress);

Json to_json(const Report& report);
Report report_from_json(const Json& fields);

}  // namespace einforge::tune
