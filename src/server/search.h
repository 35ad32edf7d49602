#pragma once

// One job's search, in a worker.

#include <functional>

#include "server/job.h"
#include "server/options.h"
#include "server/quiet.h"

namespace einforge::server {

/// Called several times a second, with null if there is no news. False ends the search.
using Listener = std::function<bool(const tune::Report* report)>;

/// Goes on from job.report, with what is left of the job's budget. `quiet` is null unless the job
/// is timed on the CPU. A failure is an Error.
void search(const Job& job, const Options& options, Quiet* quiet, const Listener& listener);

}  // namespace einforge::server
