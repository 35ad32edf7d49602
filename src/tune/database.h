#pragma once

// An SQLite file of one of einforge's own formats.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "einforge/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace einforge::tune {

/// The file, or its disk, cannot be used.
class StorageError : public Error {
 public:
  using Error::Error;
};

/// A file that is damaged, is of another kind, or has a newer format is a StorageError that names
/// it, and is left untouched. One thread at a time may use it.
class Database {
 public:
  struct Format {
    std::string_view noun;  ///< As in "the records file".
    uint32_t id;
    uint32_t version;
    std::string_view schema;
    /// Whether one process keeps the file to itself, which makes writing cheaper.
    bool is_exclusive = false;
  };
  enum class Mode : uint8_t {
    Read,   ///< Creates and changes nothing. A missing file has no rows.
    Write,  ///< Creates the file and its folder if they are missing.
  };
  using Value = std::variant<int64_t, double, std::string_view>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    [[nodiscard]] std::string text(int column) const;
    [[nodiscard]] double real(int column) const;
    [[nodiscard]] int64_t integer(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  Database(std::filesystem::path path, Mode mode, const Format& format);

  /// One statement, with a value for each '?'. Returns how many rows it changed.
  int64_t run(const std::string& sql, std::initializer_list<Value> values = {},
              const std::function<void(const Row&)>& on_row = nullptr) const;

  /// Runs `work` with other writers kept out, and keeps all of its changes or none.
  void in_transaction(const std::function<void()>& work) const;

  [[noreturn]] void refuse_damaged(std::string_view how) const;
  [[noreturn]] void refuse_to_use(std::string_view why) const;

 private:
  void open();
  void check(int status) const;
  void check_header() const;
  void execute(const std::string& sql) const;
  [[nodiscard]] std::string answer_to(const std::string& sql) const;
  /// An empty file has none: its maker is still at work, or died.
  [[nodiscard]] bool has_schema() const { return answer_to("PRAGMA application_id") != "0"; }

  std::filesystem::path path_;
  Mode mode_;
  Format format_;
  std::shared_ptr<sqlite3> connection_;
};

/// Whether a file that starts with these bytes is one of SQLite's.
bool has_sqlite_mark(std::string_view bytes);

}  // namespace einforge::tune
