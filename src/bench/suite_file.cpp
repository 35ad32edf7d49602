#include "bench/suite_file.h"

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "frontend/limits.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::bench {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr size_t kMaxBytes = 2 * frontend::kMaxTextBytes;
constexpr int kMaxIncludeDepth = 16;

/// A node of the YAML, and where it is.
struct Place {
  YAML::Node node;
  fs::path file;
  int line = 1;
  std::string key;
  std::string field;  ///< The keys that lead to it, with dots between.

  [[nodiscard]] std::string where() const {
    return fmt::format("'{}', line {}{}", file.string(), line,
                       field.empty() ? "" : fmt::format(", field '{}'", field));
  }

  [[noreturn]] void refuse(std::string_view why) const { fail("{}: {}", where(), why); }

  [[nodiscard]] std::string text() const {
    if (!node.IsScalar() || trim(node.Scalar()).empty()) refuse("expected a number or text");
    return node.Scalar();
  }

  /// Text that fits in a cell of a table.
  [[nodiscard]] std::string word() const {
    std::string value(trim(text()));
    if (std::ranges::any_of(value, [](unsigned char c) { return c < ' '; })) {
      refuse("expected one line of text");
    }
    return value;
  }

  [[nodiscard]] std::vector<Place> entries() const {
    if (!node.IsMap()) refuse("expected a mapping of names to values");
    std::vector<Place> found;
    for (const auto& entry : node) {
      const int at = entry.first.Mark().line + 1;
      const std::string name = Place{entry.first, file, at, key, field}.word();
      found.push_back({entry.second, file, at, name, field.empty() ? name : field + "." + name});
      if (std::ranges::count(found, name, &Place::key) > 1)
        found.back().refuse("it is given twice");
    }
    return found;
  }

  /// Anything but a list stands for a list of itself.
  [[nodiscard]] std::vector<Place> items() const {
    if (!node.IsSequence()) return {*this};
    if (node.size() == 0) refuse("the list is empty");
    std::vector<Place> found;
    for (const YAML::Node& item : node) {
      found.push_back({item, file, item.Mark().line + 1, key, field});
    }
    return found;
  }

  /// A file's name is relative to the file that gives it.
  [[nodiscard]] std::pair<fs::path, std::string> read_named_file() const {
    const fs::path path = file.parent_path() / word();
    try {
      return {path, decode_text(read_file(path, kMaxBytes))};
    } catch (const Error& problem) {
      refuse(problem.what());
    }
  }
};

/// A mapping whose keys are fixed.
class Form {
 public:
  Form(const Place& place, const std::vector<std::string>& keys) : entries_(place.entries()) {
    for (const Place& entry : entries_) {
      if (std::ranges::count(keys, entry.key) > 0) continue;
      entry.refuse(fmt::format("there is no such field (there are {}){}", fmt::join(keys, ", "),
                               did_you_mean(entry.key, keys)));
    }
  }

  [[nodiscard]] const Place* find(std::string_view key) const {
    const auto found = std::ranges::find(entries_, key, &Place::key);
    return found == entries_.end() ? nullptr : &*found;
  }

  [[nodiscard]] std::vector<Place> entries(std::string_view key) const {
    return find(key) != nullptr ? find(key)->entries() : std::vector<Place>{};
  }

  [[nodiscard]] std::vector<Place> items(std::string_view key) const {
    return find(key) != nullptr ? find(key)->items() : std::vector<Place>{};
  }

 private:
  std::vector<Place> entries_;
};

/// YAML's parser would pass over a second document in silence.
void refuse_second_document(const Place& root, const std::string& text) {
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    if (++number > root.line && trim(line) == "---" && line.starts_with('-')) {
      fail("'{}', line {}: a suite is one YAML document", root.file.string(), number);
    }
  }
}

Form open_suite(const fs::path& path, const std::string& text) {
  YAML::Node node;
  try {
    node = YAML::Load(text);
  } catch (const YAML::Exception& problem) {
    const bool is_flow = problem.msg.find("flow") != std::string::npos;
    fail("'{}', line {}: this is not YAML ({}){}", path.string(), problem.mark.line + 1,
         decode_text(problem.msg),
         is_flow ? "; between { } or [ ], quote text that has brackets or commas" : "");
  }
  const Place root{node, path, std::max(node.Mark().line + 1, 1)};
  for (const Place& entry : root.entries()) {
    if (entry.key != "version") continue;
    const int version = to_number<int>(entry.text()).value_or(0);
    if (version < 1) entry.refuse("expected a whole number, from 1");
    if (version > kVersion) {
      entry.refuse(fmt::format("version {} is newer than this einforge's {}", version, kVersion));
    }
  }
  refuse_second_document(root, text);
  return {root, {"version", "include", "programs", "params", "cases"}};
}

Field field_of(const Place& place) { return {place.key, place.text(), place.where()}; }

Sweep sweep_of(const Place& place) {
  Sweep sweep{place.key, {}, place.where()};
  for (const Place& item : place.items()) sweep.values.push_back(item.word());
  return sweep;
}

ProgramEntry read_program(const Place& place) {
  const Form form(place, {"text", "file", "inputs", "constants", "outputs", "values", "params"});
  const Place* text = form.find("text");
  const Place* file = form.find("file");
  if ((text == nullptr) == (file == nullptr)) place.refuse("give either 'text' or 'file'");
  ProgramEntry program{.text = {.name = place.key}};
  program.text.text =
      text != nullptr ? field_of(*text) : Field{"", file->read_named_file().second, file->where()};
  std::vector<std::string> tensors;
  for (const std::string_view kind : {"inputs", "constants"}) {
    for (const Place& entry : form.entries(kind)) {
      (kind == "inputs" ? program.text.inputs : program.text.constants).push_back(field_of(entry));
      tensors.push_back(entry.key);
    }
  }
  for (const Place& item : form.items("outputs")) program.text.outputs.push_back(item.word());
  for (const Place& entry : form.entries("values")) {
    if (std::ranges::count(tensors, entry.key) == 0) {
      entry.refuse("there is no such input or constant" + did_you_mean(entry.key, tensors));
    }
    const std::vector<Place> ends = entry.items();
    if (ends.size() > 2) entry.refuse("expected one value, or [least, most]");
    program.text.values.push_back({field_of(ends.front()), field_of(ends.back())});
  }
  for (const Place& entry : form.entries("params")) program.params.push_back(sweep_of(entry));
  return program;
}

void add_programs(const Form& suite, std::vector<ProgramEntry>& programs, int depth) {
  for (const Place& item : suite.items("include")) {
    if (depth == kMaxIncludeDepth) item.refuse("the files include each other");
    const auto [path, text] = item.read_named_file();
    add_programs(open_suite(path, text), programs, depth + 1);
  }
  for (const Place& entry : suite.entries("programs")) {
    if (std::ranges::any_of(programs,
                            [&](const auto& old) { return old.text.name == entry.key; })) {
      entry.refuse("an included file has a program of this name");
    }
    programs.push_back(read_program(entry));
  }
}

CaseEntry read_case(const Place& place, const std::vector<std::string>& programs) {
  CaseEntry entry{.where = place.where()};
  bool has_program = programs.size() == 1;
  for (const Place& field : place.entries()) {
    if (field.key == "name") {
      entry.name = field.word();
    } else if (field.key == "program") {
      entry.program = std::ranges::find(programs, field.word()) - programs.begin();
      has_program = entry.program < programs.size();
      if (!has_program) {
        field.refuse(fmt::format("there is no program '{}'{}", field.word(),
                                 did_you_mean(field.word(), programs)));
      }
    } else {
      entry.params.push_back(sweep_of(field));
    }
  }
  if (!has_program) place.refuse("the field 'program' is missing");
  if (entry.name.empty()) entry.name = programs[entry.program];
  return entry;
}

}  // namespace

SuiteFile read_suite_file(const fs::path& path) {
  const Form form = open_suite(path, decode_text(read_file(path, kMaxBytes)));
  SuiteFile suite;
  add_programs(form, suite.programs, 0);
  if (suite.programs.empty()) fail("'{}': the field 'programs' is missing", path.string());
  std::vector<std::string> names;
  for (const ProgramEntry& program : suite.programs) names.push_back(program.text.name);
  for (const Place& entry : form.entries("params")) suite.params.push_back(sweep_of(entry));
  for (const Place& item : form.items("cases")) suite.cases.push_back(read_case(item, names));
  if (suite.cases.empty()) {
    for (size_t i = 0; i < names.size(); ++i) {
      suite.cases.push_back({names[i], i, {}, suite.programs[i].text.text.where});
    }
  }
  return suite;
}

}  // namespace einforge::bench
