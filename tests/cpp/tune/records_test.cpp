#include "tune/records.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <functional>
#include <random>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "tune/records_json.h"

namespace einforge::tune {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Mode = Records::Mode;

Record sample(const std::string& group, double seconds = 1e-3) {
  return {.group = group,
          .machine = "here",
          .family = "product",
          .summary = "y[M, N] \"größe\"\n'; --",
          .points = 4096,
          .choices = {{"0:tile", {4, -1, int64_t{1} << 62}}, {"1:fuse", {}}},
          .seconds = seconds,
          .model_seconds = 0.1 + 0.2,
          .trials = 77,
          .time = 1'800'000'000};
}

pid_t start_process(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

bool succeeds(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

class RecordsFile : public testing::Test {
 protected:
  TemporaryFolder folder;
  fs::path path = folder.path() / "records.sqlite";

  [[nodiscard]] std::string bytes() const { return read_file(path, 1 << 26); }
  void write(const std::string& contents) const { std::ofstream(path) << contents; }

  void execute(const char* sql) const {
    sqlite3* db = nullptr;
    sqlite3_open(path.c_str(), &db);
    EXPECT_EQ(sqlite3_exec(db, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(db);
  }

  void fill(int count) const {
    std::vector<Record> records;
    for (int i = 0; i < count; ++i) records.push_back(sample(std::to_string(i)));
    Records(path, Mode::Write).store(records, Overwrite::Always);
  }

  [[nodiscard]] auto files() const {
    return std::distance(fs::directory_iterator(folder.path()), {});
  }

  void expect_refused_and_untouched(const std::string& cause) const {
    const std::string before = bytes();
    const auto refused = ThrowsMessage<Error>(AllOf(HasSubstr(path.string()), HasSubstr(cause)));
    EXPECT_THAT([&] { return Records(path, Mode::Read).all(); }, refused);
    EXPECT_THAT([&] { Records(path, Mode::Write).store({sample("new")}, Overwrite::Always); },
                refused);
    EXPECT_TRUE(bytes() == before);
    EXPECT_EQ(files(), 1);
  }
};

TEST_F(RecordsFile, KeepsEveryFieldByGroupAndMachine) {
  path = folder.path() / "new" / "folder" / "records.sqlite";
  Record elsewhere = sample("a", 5);
  elsewhere.machine = "there";
  EXPECT_EQ(Records(path, Mode::Write).store({elsewhere, sample("a")}, Overwrite::Never), 2);
  const Records records(path, Mode::Read);
  EXPECT_EQ(records.find("a", "here"), sample("a"));
  EXPECT_EQ(records.find("a", "nowhere"), std::nullopt);
  EXPECT_THAT(records.all(), ElementsAre(sample("a"), elsewhere));
}

TEST_F(RecordsFile, OverwritesAsAsked) {
  Records records(path, Mode::Write);
  const auto store = [&](double seconds, Overwrite overwrite) {
    const int64_t changed = records.store({sample("a", seconds)}, overwrite);
    return std::pair<int, double>(changed, records.all().at(0).seconds);
  };
  EXPECT_EQ(store(2, Overwrite::IfFaster), std::pair(1, 2.0));
  EXPECT_EQ(store(1, Overwrite::Never), std::pair(0, 2.0));
  EXPECT_EQ(store(3, Overwrite::IfFaster), std::pair(0, 2.0));
  EXPECT_EQ(store(1, Overwrite::IfFaster), std::pair(1, 1.0));
  EXPECT_EQ(store(4, Overwrite::Always), std::pair(1, 4.0));
}

TEST_F(RecordsFile, StoresAllOrNone) {
  Records records(path, Mode::Write);
  EXPECT_THROW(records.store({sample("a"), sample("b", NAN)}, Overwrite::Always), Error);
  EXPECT_TRUE(records.all().empty());
  EXPECT_EQ(records.store({sample("a")}, Overwrite::Always), 1);
}

TEST_F(RecordsFile, GivesTheSimilarInTheOrderOfAFullSort) {
  std::mt19937 random(1);
  std::vector<Record> stored;
  for (int i = 0; i < 120; ++i) {
    Record& record = stored.emplace_back(sample(std::to_string(i)));
    record.machine = "m" + std::to_string(random() % 4);
    record.family = i % 2 == 0 ? "even" : "odd";
    record.points = 1e3 * std::exp(std::uniform_real_distribution(0.0, 20.0)(random));
  }
  Records records(path, Mode::Write);
  records.store(stored, Overwrite::Always);
  std::erase_if(stored, [](const Record& record) { return record.family != "odd"; });
  for (const double points : {1.0, 1e6, stored[3].points, 1e15}) {
    std::ranges::sort(stored, {}, [&](const Record& record) {
      return std::pair(record.machine != "m1", std::abs(std::log(record.points / points)));
    });
    for (const int most : {0, 1, 5, 30, 60}) {
      EXPECT_EQ(records.similar("odd", "m1", points, most),
                std::vector(stored.begin(), stored.begin() + most));
    }
    EXPECT_EQ(records.similar("odd", "m1", points, 1000), stored);
  }
}

TEST_F(RecordsFile, ALookUpReadsLittleOfALargeFile) {
  std::vector<Record> stored;
  for (int i = 0; i < 20'000; ++i) stored.emplace_back(sample(std::to_string(i))).points = i;
  Records(path, Mode::Write).store(stored, Overwrite::Always);
  const int64_t before = sqlite3_memory_used();  // It keeps the pages that it reads.
  const Records records(path, Mode::Read);
  EXPECT_TRUE(records.find("12345", "here"));
  EXPECT_EQ(records.similar("product", "here", 5000, 4).at(0).points, 5000);
  EXPECT_EQ(records.similar("product", "there", 9000, 4).at(0).points, 9000);
  EXPECT_GT(sqlite3_memory_used(), before);
  EXPECT_LT(sqlite3_memory_used() - before, 300'000);
}

TEST_F(RecordsFile, ReadingCreatesNothing) {
  EXPECT_FALSE(Records(folder.path() / "no" / "file", Mode::Read).find("a", "here"));
  EXPECT_EQ(files(), 0);
  write("");
  EXPECT_TRUE(Records(path, Mode::Read).similar("product", "here", 1, 3).empty());
  EXPECT_EQ(bytes(), "");
  fill(1);
  const Records records(path, Mode::Read);
  EXPECT_EQ(records.find("0", "here"), sample("0"));
  EXPECT_EQ(files(), 1);
}

TEST_F(RecordsFile, ReadsFromAReadOnlyFolder) {
  fill(1);
  fs::permissions(path, fs::perms(0444));
  fs::permissions(folder.path(), fs::perms(0555));
  EXPECT_TRUE(succeeds(start_process([&] {
    constexpr uid_t kNobody = 65534;  // Permissions do not bind root.
    ensure(geteuid() != 0 || seteuid(kNobody) == 0, "root can step down");
    ensure(Records(path, Mode::Read).find("0", "here") == sample("0"), "the record is found");
    ensure(testing::Value([&] { fill(2); }, ThrowsMessage<Error>(HasSubstr("cannot write"))),
           "a write is refused");
  })));
  fs::permissions(folder.path(), fs::perms::owner_all);
}

TEST_F(RecordsFile, ProcessesCreateWriteAndReadAtOnce) {
  constexpr int kWriters = 6;
  constexpr int kEach = 4;
  for (int round = 0; round < 4; ++round) {
    path = folder.path() / std::to_string(round) / "records.sqlite";
    std::vector<pid_t> children;
    for (int writer = 0; writer < kWriters; ++writer) {
      children.push_back(start_process([&] {
        for (int i = 0; i < kEach; ++i) {
          const Record own = sample(fmt::format("{}.{}", writer, i));
          Records(path, Mode::Write)
              .store({own, sample("shared", 1 + writer + i)}, Overwrite::IfFaster);
        }
      }));
    }
    children.push_back(start_process([&] {
      for (int i = 0; i < 200; ++i) {
        ensure(Records(path, Mode::Read).all().size() != 1, "a store is seen whole");
      }
    }));
    for (const pid_t child : children) EXPECT_TRUE(succeeds(child));
    const Records records(path, Mode::Read);
    EXPECT_EQ(std::ssize(records.all()), kWriters * kEach + 1);
    EXPECT_EQ(records.find("shared", "here"), sample("shared", 1));
  }
}

TEST_F(RecordsFile, AWriterUndoesAWriteThatWasCutShort) {
  fill(300);
  ASSERT_TRUE(succeeds(start_process([&] {
    sqlite3* db = nullptr;
    sqlite3_open(path.c_str(), &db);
    sqlite3_exec(db, "BEGIN; UPDATE records SET trials = 12", nullptr, nullptr, nullptr);
    sqlite3_db_cacheflush(db);
  })));
  EXPECT_THAT([&] { return Records(path, Mode::Read).all(); },
              ThrowsMessage<Error>(HasSubstr("cut short")));
  EXPECT_EQ(Records(path, Mode::Write).find("7", "here"), sample("7"));
}

TEST_F(RecordsFile, RefusesAForeignFile) {
  for (const char* contents : {"x", "name,seconds\nsoftmax,1\n"}) {
    write(contents);
    expect_refused_and_untouched("not an einforge records file");
  }
  fs::remove(path);
  execute("PRAGMA journal_mode = WAL; CREATE TABLE records(x)");
  expect_refused_and_untouched("not an einforge records file");
  EXPECT_THAT([&] { return Records(folder.path(), Mode::Read); },
              ThrowsMessage<Error>(HasSubstr("not a regular file")));
}

TEST_F(RecordsFile, RefusesANewerFile) {
  fill(1);
  execute("PRAGMA user_version = 2");
  expect_refused_and_untouched("format version 2, which is newer");
}

TEST_F(RecordsFile, RefusesADamagedFile) {
  fill(300);
  const std::string whole = bytes();
  for (const size_t size : {size_t{50}, size_t{4096}, whole.size() / 2}) {
    write(whole.substr(0, size));
    expect_refused_and_untouched("is damaged");
  }
  write(std::string(whole).replace(whole.size() / 2, whole.size() / 4, whole.size() / 4, '\x55'));
  expect_refused_and_untouched("is damaged");
  write(whole);
  execute("UPDATE records SET choices = '{' WHERE \"group\" = '5'");
  EXPECT_THAT([&] { return Records(path, Mode::Read).find("5", "here"); },
              ThrowsMessage<Error>(HasSubstr("is damaged")));
}

TEST_F(RecordsFile, ReadsEitherKindOfFile) {
  const std::vector expected{sample("0"), sample("1")};
  EXPECT_THAT([&] { read_records(path); }, ThrowsMessage<Error>(HasSubstr("No such file")));
  fill(2);
  EXPECT_EQ(read_records(path), expected);
  std::string from_windows = "\xEF\xBB\xBF";
  for (const char c : records_to_json(expected))
    from_windows += c == '\n' ? "\r\n" : std::string{c};
  write(from_windows);
  EXPECT_EQ(read_records(path), expected);
  write(records_to_json({}));
  EXPECT_TRUE(read_records(path).empty());
}

TEST(RecordsJson, NamesTheRecordAndFieldAtFault) {
  const auto error_with = [](const std::string& before, const std::string& after) -> std::string {
    std::string text = records_to_json({sample("a"), sample("b")});
    try {
      records_from_json(text.replace(text.rfind(before), before.size(), after), "FILE");
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(error_with("\"family\"", "\"kin\""), "FILE, record 2: the field 'family' is missing");
  EXPECT_THAT(error_with("0.001", "-1"), HasSubstr("record 2: the field 'seconds' must be"));
  EXPECT_THAT(error_with(":77", ":7.5"), HasSubstr("record 2: the field 'trials' must be"));
  EXPECT_THAT(error_with("[]", "[9223372036854775808]"), HasSubstr("the field 'choices' must be"));
  EXPECT_THAT(error_with(":77", ":"), HasSubstr("line 3"));
  EXPECT_THAT(error_with("\"version\": 1", "\"version\": 2"), HasSubstr("2, which is newer"));
  EXPECT_THAT(error_with("tuning_records", "tuning_curve"), HasSubstr("'kind'"));
}

}  // namespace
}  // namespace einforge::tune
