#pragma once

// The client of the service that EINFORGE_SERVER names. The service only ever helps: trouble with
// it is a warning, and after one that does not answer, it is left alone for some minutes.

#include <optional>
#include <string>
#include <vector>

#include "tune/report.h"

namespace einforge::tune {

/// Whether there is one to ask. Refuses a setting that is no address.
bool has_service();

/// Its records of these groups. Only their hashes are sent.
std::vector<Record> service_records(const std::string& machine,
                                    const std::vector<std::string>& groups);

/// Submits a job and follows it. None if the service cannot do it.
std::optional<Report> search_on_service(const Json& order, bool shows_bar);

}  // namespace einforge::tune
