#include "tune/records.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/json.h"
#include "support/settings.h"

namespace einforge::tune {
namespace {

constexpr Database::Format kFormat{.noun = "records",
                                   .id = 0x45494E46,  // "EINF"
                                   .version = 1,
                                   .schema = R"(
  CREATE TABLE records(
    "group" TEXT NOT NULL, machine TEXT NOT NULL, family TEXT NOT NULL, summary TEXT NOT NULL,
    points REAL NOT NULL, choices TEXT NOT NULL, seconds REAL NOT NULL,
    model_seconds REAL NOT NULL, trials INTEGER NOT NULL, time INTEGER NOT NULL,
    PRIMARY KEY("group", machine));
  CREATE INDEX by_family ON records(family, points);
  CREATE INDEX by_family_and_machine ON records(family, machine, points);
)"};

bool has_sane_numbers(const Record& record) {
  const auto sane = [](double value) { return std::isfinite(value) && value >= 0; };
  return sane(record.points) && sane(record.seconds) && sane(record.model_seconds);
}

std::vector<Record> select(const Database& database, const std::string& clauses,
                           std::initializer_list<Database::Value> values) {
  std::vector<Record> records;
  database.run("SELECT * FROM records " + clauses, values, [&](const Database::Row& row) {
    Record& record = records.emplace_back(Record{.group = row.text(0),
                                                 .machine = row.text(1),
                                                 .family = row.text(2),
                                                 .summary = row.text(3),
                                                 .points = row.real(4),
                                                 .seconds = row.real(6),
                                                 .model_seconds = row.real(7),
                                                 .trials = row.integer(8),
                                                 .time = row.integer(9)});
    try {
      Json::parse(row.text(5)).get_to(record.choices);
    } catch (const Json::exception&) {
      database.refuse_damaged("a record's choices cannot be read");
    }
    if (!has_sane_numbers(record)) database.refuse_damaged("a record has an impossible number");
  });
  return records;
}

}  // namespace

std::optional<std::filesystem::path> Records::default_path() {
  const auto folder = settings::cache_dir();
  if (!folder) return std::nullopt;
  return *folder / "records.sqlite";
}

Records::Records(const std::filesystem::path& path, Mode mode)
    : mode_(mode), database_(path, mode, kFormat) {}

std::optional<Record> Records::find(const std::string& group, const std::string& machine) const {
  std::vector<Record> found =
      select(database_, R"(WHERE "group" = ? AND machine = ?)", {group, machine});
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

std::vector<Record> Records::similar(const std::string& family, const std::string& machine,
                                     double points, int most) const {
  // Near in ratio: half the work is as far away as twice the work.
  const auto distance = [&](const Record& record) {
    return std::abs(std::log1p(record.points) - std::log1p(points));
  };
  std::vector<Record> found;
  for (const char* whose : {"=", "<>"}) {
    const int64_t wanted = most - std::ssize(found);
    if (wanted <= 0) break;
    // The nearest are among the first few on either side, which an index gives without a scan.
    const auto before = std::ssize(found);
    for (const char* side : {"points < ? ORDER BY points DESC", "points >= ? ORDER BY points"}) {
      const std::string clauses =
          fmt::format("WHERE family = ? AND machine {} ? AND {} LIMIT ?", whose, side);
      for (Record& record : select(database_, clauses, {family, machine, points, wanted})) {
        found.push_back(std::move(record));
      }
    }
    std::ranges::sort(found.begin() + before, found.end(), {}, distance);
    if (std::ssize(found) > most) found.resize(most);
  }
  return found;
}

std::vector<Record> Records::all(int64_t skipped, int64_t most) const {
  return select(database_, R"(ORDER BY "group", machine LIMIT ? OFFSET ?)", {most, skipped});
}

int64_t Records::store(const std::vector<Record>& records, Overwrite overwrite) {
  ensure(mode_ == Mode::Write, "records are stored only in a file opened for writing");
  const char* condition = overwrite == Overwrite::Always  ? "1"
                          : overwrite == Overwrite::Never ? "0"
                                                          : "excluded.seconds < seconds";
  const std::string upsert = fmt::format(
      R"(INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
         ON CONFLICT("group", machine) DO UPDATE
         SET (family, summary, points, choices, seconds, model_seconds, trials, time) =
             (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) WHERE {})",
      condition);
  int64_t changed = 0;
  database_.in_transaction([&] {
    for (const Record& record : records) {
      if (!has_sane_numbers(record)) {
        database_.refuse_to_use(
            fmt::format("the points and times of the record of {} must be finite and not negative",
                        record.group));
      }
      changed += database_.run(upsert, {record.group, record.machine, record.family, record.summary,
                                        record.points, Json(record.choices).dump(), record.seconds,
                                        record.model_seconds, record.trials, record.time});
    }
  });
  return changed;
}

}  // namespace einforge::tune
