#pragma once

// Records as text, to commit or to send:
//
//   {"version": 1, "kind": "tuning_records", "records": [{"group": ..., "machine": ...}, ...]}
//
// A record has each field of tune::Record, and a line of its own, so that a diff shows what
// changed.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "support/json.h"
#include "tune/records.h"

namespace einforge::tune {

std::string records_to_json(const std::vector<Record>& records);

/// An error starts with `origin`, such as a file's name, and names the record and its field.
std::vector<Record> records_from_json(std::string_view text, std::string_view origin);

/// The bare list.
Json to_json(const std::vector<Record>& records);
std::vector<Record> records_in(const Json& list, std::string_view origin);

/// From a records file or an export, whichever its contents are. A missing file is an error.
std::vector<Record> read_records(const std::filesystem::path& path);

}  // namespace einforge::tune
