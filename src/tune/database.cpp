#include "tune/database.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <array>
#include <system_error>
#include <utility>

#include "support/overloaded.h"

namespace einforge::tune {

namespace fs = std::filesystem;

bool has_sqlite_mark(std::string_view bytes) {
  using namespace std::string_view_literals;
  return bytes.starts_with("SQLite format 3\0"sv);
}

std::string Database::Row::text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(statement_, column));
}

double Database::Row::real(int column) const { return sqlite3_column_double(statement_, column); }

int64_t Database::Row::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

Database::Database(fs::path path, Mode mode, const Format& format)
    : path_(std::move(path)), mode_(mode), format_(format) {
  open();
  if (!connection_) return;
  check_header();
  if (mode == Mode::Read) {
    if (!has_schema()) connection_.reset();
    return;
  }
  if (format.is_exclusive) execute("PRAGMA locking_mode = EXCLUSIVE");
  in_transaction([&] {
    if (has_schema()) return;
    execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; {}", format.id,
                        format.version, format.schema));
  });
  // A reader finds only the damage that it meets. A writer must not add to any.
  if (answer_to("PRAGMA integrity_check(1)") != "ok") refuse_damaged("it fails SQLite's check");
  // A shared file keeps the default journal: a write-ahead log would need readers to create files.
  if (format.is_exclusive) execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
}

void Database::open() {
  constexpr int kPatienceMilliseconds = 30'000;
  constexpr int kForAnOwnerToDie = 2'000;
  std::error_code error;
  const fs::path absolute = fs::absolute(path_, error);  // Or SQLite might see a URI.
  const fs::file_status status = fs::status(absolute, error);
  if (status.type() == fs::file_type::not_found) {
    if (mode_ == Mode::Read) return;
    fs::create_directories(absolute.parent_path(), error);
  } else if (!error && !fs::is_regular_file(status)) {
    refuse_to_use("it is not a regular file");
  }
  if (error) refuse_to_use(error.message());

  sqlite3* db = nullptr;
  const int flags =
      mode_ == Mode::Read ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  const int opened = sqlite3_open_v2(absolute.c_str(), &db, flags, nullptr);
  connection_.reset(db, sqlite3_close);
  check(opened);
  sqlite3_busy_timeout(db, format_.is_exclusive ? kForAnOwnerToDie : kPatienceMilliseconds);
}

/// Comes before any statement, since even a query may recover or checkpoint a file. It reads
/// through SQLite's descriptor: closing one of our own would drop this process's locks.
void Database::check_header() const {
  std::error_code error;
  if (fs::file_size(path_, error) == 0) return;
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_FILE_POINTER,
                             static_cast<void*>(&file)));
  std::array<char, 100> header{};
  const int status = file->pMethods->xRead(file, header.data(), header.size(), 0);
  const auto word = [&](size_t at) {
    uint32_t value = 0;
    for (size_t i = at; i < at + 4; ++i) value = value << 8 | static_cast<uint8_t>(header[i]);
    return value;
  };
  const bool has_mark = has_sqlite_mark({header.data(), header.size()});
  if (has_mark && status != SQLITE_OK) refuse_damaged("its header is cut short");
  if (!has_mark || word(68) != format_.id) {
    throw StorageError(fmt::format("'{}' is not an einforge {} file; it was left as it is",
                                   path_.string(), format_.noun));
  }
  const uint32_t version = word(60);
  if (version > format_.version) {
    throw StorageError(fmt::format(
        "the {} file '{}' has format version {}, which is newer than this einforge's {}",
        format_.noun, path_.string(), version, format_.version));
  }
  if (version == 0) refuse_damaged("it has no format version");
}

void Database::refuse_damaged(std::string_view how) const {
  throw StorageError(fmt::format(
      "the {} file '{}' is damaged ({}); it was left as it is, so move it away to go on",
      format_.noun, path_.string(), how));
}

void Database::refuse_to_use(std::string_view why) const {
  throw StorageError(fmt::format("cannot {} the {} file '{}': {}",
                                 mode_ == Mode::Read ? "read" : "write", format_.noun,
                                 path_.string(), why));
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  sqlite3* db = connection_.get();
  // The statements are right, so a plain error means that the tables are not.
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR) {
    refuse_damaged(sqlite3_errmsg(db));
  }
  if (sqlite3_extended_errcode(db) == SQLITE_READONLY_ROLLBACK) {
    refuse_to_use("a write to it was cut short, which the next tuning will undo");
  }
  if (status == SQLITE_BUSY && format_.is_exclusive) refuse_to_use("another process has it");
  if (status == SQLITE_CANTOPEN && sqlite3_system_errno(db) != 0) {
    refuse_to_use(std::generic_category().message(sqlite3_system_errno(db)));
  }
  refuse_to_use(sqlite3_errmsg(db));
}

void Database::execute(const std::string& sql) const {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

int64_t Database::run(const std::string& sql, std::initializer_list<Value> values,
                      const std::function<void(const Row&)>& on_row) const {
  if (!connection_) return 0;
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(statement,
                                                                         sqlite3_finalize);
  int position = 0;
  const Overloaded bind{
      [&](int64_t whole) { return sqlite3_bind_int64(statement, ++position, whole); },
      [&](double real) { return sqlite3_bind_double(statement, ++position, real); },
      [&](std::string_view text) {
        // A null pointer would bind NULL.
        return sqlite3_bind_text64(statement, ++position, text.empty() ? "" : text.data(),
                                   text.size(), SQLITE_STATIC, SQLITE_UTF8);
      }};
  for (const Value& value : values) check(std::visit(bind, value));
  for (int status = 0; (status = sqlite3_step(statement)) != SQLITE_DONE;) {
    check(status);
    if (on_row) on_row(Row(statement));
  }
  return sqlite3_changes(connection_.get());
}

std::string Database::answer_to(const std::string& sql) const {
  std::string answer;
  run(sql, {}, [&](const Row& row) { answer = row.text(0); });
  return answer;
}

void Database::in_transaction(const std::function<void()>& work) const {
  execute("BEGIN IMMEDIATE");
  try {
    work();
    execute("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace einforge::tune
