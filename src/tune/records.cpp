#include "tune/records.h"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

#include "support/error.h"
#include "support/settings.h"

namespace einforge::tune {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr uint32_t kApplicationId = 0x45494E46;  // "EINF"
constexpr uint32_t kFormatVersion = 1;
constexpr int kPatienceMilliseconds = 30'000;

// The journal is SQLite's default kind: a write-ahead log would need readers to create files.
constexpr const char* kSchema = R"(
  CREATE TABLE records(
    "group" TEXT NOT NULL, machine TEXT NOT NULL, family TEXT NOT NULL, summary TEXT NOT NULL,
    points REAL NOT NULL, choices TEXT NOT NULL, seconds REAL NOT NULL,
    model_seconds REAL NOT NULL, trials INTEGER NOT NULL, time INTEGER NOT NULL,
    PRIMARY KEY("group", machine));
  CREATE INDEX by_family ON records(family, points);
  CREATE INDEX by_family_and_machine ON records(family, machine, points);
)";

using Connection = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

std::string text_at(sqlite3_stmt* row, int column) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(row, column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(row, column));
}

template <class... Values>
void bind_all(sqlite3_stmt* statement, const Values&... values) {
  int position = 0;
  const auto bind = [&]<class Value>(const Value& value) {
    if constexpr (std::is_floating_point_v<Value>) {
      sqlite3_bind_double(statement, ++position, value);
    } else if constexpr (std::is_integral_v<Value>) {
      sqlite3_bind_int64(statement, ++position, value);
    } else {
      sqlite3_bind_text64(statement, ++position, value.data(), value.size(), SQLITE_TRANSIENT,
                          SQLITE_UTF8);
    }
  };
  (bind(values), ...);
}

bool has_sane_numbers(const Record& record) {
  const auto sane = [](double value) { return std::isfinite(value) && value >= 0; };
  return sane(record.points) && sane(record.seconds) && sane(record.model_seconds);
}

}  // namespace

struct Records::State {
  fs::path path;
  Mode mode;
  Connection connection{nullptr, sqlite3_close};

  [[noreturn]] void refuse_damaged(std::string_view how) const {
    fail("the records file '{}' is damaged ({}); it was left as it is, so move it away to go on",
         path.string(), how);
  }

  [[noreturn]] void refuse_foreign() const {
    fail("'{}' is not an einforge records file; it was left as it is", path.string());
  }

  [[noreturn]] void refuse_to_use(std::string_view why) const {
    fail("cannot {} the records file '{}': {}", mode == Mode::Read ? "read" : "write",
         path.string(), why);
  }

  void check(int status) const {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
    sqlite3* db = connection.get();
    // The statements here are right, so a plain error means that the tables are not.
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR) {
      refuse_damaged(sqlite3_errmsg(db));
    }
    if (sqlite3_extended_errcode(db) == SQLITE_READONLY_ROLLBACK) {
      refuse_to_use("a write to it was cut short, which the next tuning will undo");
    }
    if (status == SQLITE_CANTOPEN && sqlite3_system_errno(db) != 0) {
      refuse_to_use(std::generic_category().message(sqlite3_system_errno(db)));
    }
    refuse_to_use(sqlite3_errmsg(db));
  }

  void execute(const std::string& sql) const {
    check(sqlite3_exec(connection.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  [[nodiscard]] Statement prepare(const std::string& sql) const {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(connection.get(), sql.c_str(), -1, &statement, nullptr));
    return {statement, sqlite3_finalize};
  }

  /// Whether it gave a row.
  bool step(const Statement& statement) const {
    const int status = sqlite3_step(statement.get());
    check(status);
    return status == SQLITE_ROW;
  }

  [[nodiscard]] std::string answer_to(const std::string& sql) const {
    const Statement statement = prepare(sql);
    return step(statement) ? text_at(statement.get(), 0) : "";
  }

  /// Runs `work` with other writers kept out, and keeps all of its changes or none.
  template <class Work>
  void in_transaction(const Work& work) const {
    execute("BEGIN IMMEDIATE");
    try {
      work();
      execute("COMMIT");
    } catch (...) {
      sqlite3_exec(connection.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
  }

  /// Comes before any statement, since even a query may recover or checkpoint a file. It reads
  /// through SQLite's descriptor: closing one of our own would drop this process's locks.
  void check_header() const {
    std::error_code error;
    if (fs::file_size(path, error) == 0) return;
    sqlite3_file* file = nullptr;
    check(sqlite3_file_control(connection.get(), "main", SQLITE_FCNTL_FILE_POINTER,
                               static_cast<void*>(&file)));
    std::array<char, 100> header{};
    const int status = file->pMethods->xRead(file, header.data(), header.size(), 0);
    const auto word = [&](size_t at) {
      uint32_t value = 0;
      for (size_t i = at; i < at + 4; ++i) value = value << 8 | static_cast<uint8_t>(header[i]);
      return value;
    };
    if (!has_sqlite_mark({header.data(), header.size()})) refuse_foreign();
    if (status != SQLITE_OK) refuse_damaged("its header is cut short");
    if (word(68) != kApplicationId) refuse_foreign();
    const uint32_t version = word(60);
    if (version > kFormatVersion) {
      fail("the records file '{}' has format version {}, which is newer than this einforge's {}",
           path.string(), version, kFormatVersion);
    }
    if (version == 0) refuse_damaged("it has no format version");
  }

  /// An empty file has none: its maker is still at work, or died.
  [[nodiscard]] bool has_schema() const { return answer_to("PRAGMA application_id") != "0"; }

  void open() {
    std::error_code error;
    const fs::path absolute = fs::absolute(path, error);  // Or SQLite might see a URI.
    const fs::file_status status = fs::status(absolute, error);
    if (status.type() == fs::file_type::not_found) {
      if (mode == Mode::Read) return;
      fs::create_directories(absolute.parent_path(), error);
    } else if (!error && !fs::is_regular_file(status)) {
      refuse_to_use("it is not a regular file");
    }
    if (error) refuse_to_use(error.message());

    sqlite3* db = nullptr;
    const int flags =
        mode == Mode::Read ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    const int opened = sqlite3_open_v2(absolute.c_str(), &db, flags, nullptr);
    connection.reset(db);
    check(opened);
    sqlite3_busy_timeout(db, kPatienceMilliseconds);
    check_header();
    if (mode == Mode::Read) {
      if (!has_schema()) connection.reset();
      return;
    }
    in_transaction([&] {
      if (has_schema()) return;
      execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; {}",
                          kApplicationId, kFormatVersion, kSchema));
    });
    // A reader finds only the damage that it meets. A writer must not add to any.
    if (answer_to("PRAGMA integrity_check(1)") != "ok") refuse_damaged("it fails SQLite's check");
  }

  [[nodiscard]] Record record_at(sqlite3_stmt* row) const {
    Record record{.group = text_at(row, 0),
                  .machine = text_at(row, 1),
                  .family = text_at(row, 2),
                  .summary = text_at(row, 3),
                  .points = sqlite3_column_double(row, 4),
                  .seconds = sqlite3_column_double(row, 6),
                  .model_seconds = sqlite3_column_double(row, 7),
                  .trials = sqlite3_column_int64(row, 8),
                  .time = sqlite3_column_int64(row, 9)};
    try {
      json::parse(text_at(row, 5)).get_to(record.choices);
    } catch (const json::exception&) {
      refuse_damaged("a record's choices cannot be read");
    }
    if (!has_sane_numbers(record)) refuse_damaged("a record has an impossible number");
    return record;
  }

  template <class... Values>
  [[nodiscard]] std::vector<Record> select(const std::string& clauses,
                                           const Values&... values) const {
    std::vector<Record> records;
    if (!connection) return records;
    const Statement statement = prepare("SELECT * FROM records " + clauses);
    if constexpr (sizeof...(values) > 0) bind_all(statement.get(), values...);
    while (step(statement)) records.push_back(record_at(statement.get()));
    return records;
  }
};

bool has_sqlite_mark(std::string_view bytes) {
  using namespace std::string_view_literals;
  return bytes.starts_with("SQLite format 3\0"sv);
}

std::optional<fs::path> Records::default_path() {
  const auto folder = settings::cache_dir();
  if (!folder) return std::nullopt;
  return *folder / "records.sqlite";
}

Records::Records(const fs::path& path, Mode mode) : state_(std::make_unique<State>()) {
  state_->path = path;
  state_->mode = mode;
  state_->open();
}

Records::Records(Records&&) noexcept = default;
Records& Records::operator=(Records&&) noexcept = default;
Records::~Records() = default;

std::optional<Record> Records::find(const std::string& group, const std::string& machine) const {
  std::vector<Record> found =
      state_->select(R"(WHERE "group" = ? AND machine = ?)", group, machine);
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
      for (Record& record : state_->select(clauses, family, machine, points, wanted)) {
        found.push_back(std::move(record));
      }
    }
    std::ranges::sort(found.begin() + before, found.end(), {}, distance);
    if (std::ssize(found) > most) found.resize(most);
  }
  return found;
}

std::vector<Record> Records::all() const { return state_->select(R"(ORDER BY "group", machine)"); }

int64_t Records::store(const std::vector<Record>& records, Overwrite overwrite) {
  ensure(state_->mode == Mode::Write, "records are stored only in a file opened for writing");
  const char* condition = overwrite == Overwrite::Always  ? "1"
                          : overwrite == Overwrite::Never ? "0"
                                                          : "excluded.seconds < seconds";
  int64_t changed = 0;
  state_->in_transaction([&] {
    const Statement upsert = state_->prepare(fmt::format(
        R"(INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
           ON CONFLICT("group", machine) DO UPDATE
           SET (family, summary, points, choices, seconds, model_seconds, trials, time) =
               (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) WHERE {})",
        condition));
    for (const Record& record : records) {
      if (!has_sane_numbers(record)) {
        state_->refuse_to_use(
            fmt::format("the points and times of the record of {} must be finite and not negative",
                        record.group));
      }
      bind_all(upsert.get(), record.group, record.machine, record.family, record.summary,
               record.points, json(record.choices).dump(), record.seconds, record.model_seconds,
               record.trials, record.time);
      state_->step(upsert);
      changed += sqlite3_changes(state_->connection.get());
      sqlite3_reset(upsert.get());
    }
  });
  return changed;
}

}  // namespace einforge::tune
