#include "bench/suite.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <sstream>

#include "bench/suite_file.h"
#include "codegen/host.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/settings.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::bench {
namespace {

using Names = std::vector<std::string>;
using Lookup = std::function<std::string(const std::string& name)>;

constexpr size_t kMaxCases = 10'000;

bool has(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

/// Replaces each $name and ${name}. Any other $ stays.
std::string fill_in(const std::string& text, const Lookup& value_of) {
  std::string filled;
  for (size_t at = 0; at < text.size();) {
    const bool is_braced = text.compare(at, 2, "${") == 0;
    const size_t begin = at + (is_braced ? 2 : 1);
    size_t end = begin;
    while (text[at] == '$' &&
           (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_')) {
      ++end;
    }
    if (end == begin || (is_braced && text[end] != '}')) {
      filled += text[at++];
    } else {
      filled += value_of(text.substr(begin, end - begin));
      at = end + (is_braced ? 1 : 0);
    }
  }
  return filled;
}

ProgramText fill_in(ProgramText program, const Lookup& value_of) {
  const auto fill = [&](Field& field) { field.text = fill_in(field.text, value_of); };
  std::ranges::for_each(program.inputs, fill);
  std::ranges::for_each(program.constants, fill);
  fill(program.text);
  for (ValueRange& range : program.values) {
    fill(range.least);
    fill(range.most);
  }
  return program;
}

Names placeholders_of(const ProgramText& program) {
  Names names;
  fill_in(program, [&](const std::string& name) {
    if (!has(names, name)) names.push_back(name);
    return name;
  });
  return names;
}

/// Returns the value in its one spelling, by which results are matched.
std::string set_flag(Flags& flags, const Sweep& sweep, std::string value) {
  const auto refuse = [&](std::string_view expected) {
    fail("{}: expected {}, but it is '{}'", sweep.where, expected, value);
  };
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (sweep.name == "threads") {
    flags.threads = to_number<int>(value).value_or(0);
    if (*flags.threads < 1 || *flags.threads > settings::kMaxThreads) {
      refuse(fmt::format("a whole number from 1 to {}", settings::kMaxThreads));
    }
    return fmt::to_string(*flags.threads);
  }
  if (sweep.name == "tune") {
    flags.tune = to_number<double>(value).value_or(-1);
    if (!std::isfinite(flags.tune) || flags.tune < 0) refuse("a number of seconds, 0 or more");
    return fmt::to_string(flags.tune);
  }
  if (sweep.name == "isa") {
    try {
      codegen::baseline_machine(value);
    } catch (const Error& problem) {
      fail("{}: {}", sweep.where, problem.what());
    }
    flags.isa = value;
    return value;
  }
  const bool is_on = has({"true", "yes", "on", "1"}, value);
  if (!is_on && !has({"false", "no", "off", "0"}, value)) refuse("true or false");
  (sweep.name == "records" ? flags.records : flags.constants) = is_on;
  return fmt::to_string(is_on);
}

/// A name that nothing uses is a slip, which would measure something other than was meant.
void refuse_unused(const std::vector<Sweep>& sweeps, Names used, std::string_view user) {
  for (const std::string_view flag : kFlags) used.emplace_back(flag);
  for (const Sweep& sweep : sweeps) {
    if (has(used, sweep.name)) continue;
    fail("{}: '{}' is not a flag ({}), and {} has no ${}{}", sweep.where, sweep.name,
         fmt::join(kFlags, ", "), user, sweep.name, did_you_mean(sweep.name, used));
  }
}

std::vector<Sweep> sweeps_of(const Params& overrides) {
  std::vector<Sweep> sweeps;
  for (const auto& [name, values] : overrides) {
    Sweep sweep{name, {}, fmt::format("the argument {}={}", name, values)};
    if (std::ranges::count(sweeps, name, &Sweep::name) > 0) {
      fail("{}: '{}' is given twice; put commas between the values to sweep", sweep.where, name);
    }
    std::istringstream list(values + ",");
    for (std::string value; std::getline(list, value, ',');) {
      if (trim(value).empty()) fail("{}: a value is empty", sweep.where);
      sweep.values.emplace_back(trim(value));
    }
    sweeps.push_back(std::move(sweep));
  }
  return sweeps;
}

/// What a case sweeps, in the order of the case's own fields.
std::vector<Sweep> settle(const SuiteFile& suite, const CaseEntry& entry,
                          const std::vector<Sweep>& overrides) {
  const ProgramEntry& program = suite.programs[entry.program];
  const Names used = placeholders_of(program.text);
  const std::string user = fmt::format("the program '{}'", program.text.name);
  refuse_unused(entry.params, used, user);
  refuse_unused(program.params, used, user);
  std::vector<Sweep> sweeps = entry.params;
  for (const auto* source : {&suite.params, &program.params, &overrides}) {
    for (const Sweep& sweep : *source) {
      if (!is_flag(sweep.name) && !has(used, sweep.name)) continue;
      const auto earlier = std::ranges::find(sweeps, sweep.name, &Sweep::name);
      if (earlier == sweeps.end()) {
        sweeps.push_back(sweep);
      } else if (source == &overrides) {
        *earlier = sweep;
      }
    }
  }
  for (const std::string& name : used) {
    if (std::ranges::count(sweeps, name, &Sweep::name) > 0) continue;
    fail("{}: {} needs a value for ${}", entry.where, user, name);
  }
  return sweeps;
}

/// Every combination, with the last parameter changing fastest.
std::vector<Case> expand(const CaseEntry& entry, const ProgramText& program,
                         const std::vector<Sweep>& sweeps, size_t room) {
  std::vector<Case> cases{{.name = entry.name}};
  for (const Sweep& sweep : sweeps) {
    std::vector<Case> longer;
    for (const Case& partial : cases) {
      for (const std::string& value : sweep.values) {
        if (longer.size() >= room) fail("{}: a suite has at most {} cases", entry.where, kMaxCases);
        Case& next = longer.emplace_back(partial);
        next.params.push_back(
            {sweep.name, is_flag(sweep.name) ? set_flag(next.flags, sweep, value) : value});
      }
    }
    cases = std::move(longer);
  }
  for (Case& one : cases) {
    one.program = fill_in(program, [&](const std::string& name) {
      return std::ranges::find(one.params, name, &Param::name)->value;
    });
  }
  return cases;
}

std::vector<CaseEntry> select(const std::filesystem::path& path, std::vector<CaseEntry> entries,
                              const Names& patterns) {
  Names wanted;
  Names all;
  for (const CaseEntry& entry : entries) all.push_back(entry.name);
  for (const std::string& pattern : patterns) {
    const size_t before = wanted.size();
    for (const std::string& name : all) {
      if (name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0) wanted.push_back(name);
    }
    if (wanted.size() == before) {
      fail("'{}' has no case called '{}'{}", path.string(), pattern, did_you_mean(pattern, all));
    }
  }
  if (!patterns.empty()) {
    std::erase_if(entries, [&](const CaseEntry& entry) { return !has(wanted, entry.name); });
  }
  return entries;
}

}  // namespace

std::vector<Case> read_suite(const std::filesystem::path& path, const Selection& selection) {
  const SuiteFile suite = read_suite_file(path);
  const std::vector<CaseEntry> entries = select(path, suite.cases, selection.only);
  const auto used_by = [&](const std::vector<CaseEntry>& some) {
    std::set<std::string> used;
    for (const CaseEntry& entry : some) {
      for (const std::string& name : placeholders_of(suite.programs[entry.program].text)) {
        used.insert(name);
      }
    }
    return Names(used.begin(), used.end());
  };
  const std::vector<Sweep> overrides = sweeps_of(selection.overrides);
  refuse_unused(suite.params, used_by(suite.cases), "the suite");
  refuse_unused(overrides, used_by(entries), selection.only.empty() ? "the suite" : "that choice");

  std::vector<Case> cases;
  std::map<std::string, size_t> programs;  // An override may make two cases into one.
  for (const CaseEntry& entry : entries) {
    for (Case& one :
         expand(entry, suite.programs[entry.program].text, settle(suite, entry, overrides),
                kMaxCases - std::min(cases.size(), kMaxCases))) {
      const auto [earlier, is_new] =
          programs.emplace(identity_of(one.name, one.params), entry.program);
      if (earlier->second != entry.program) {
        fail("{}: an earlier case of another program is also called '{}'", entry.where, one.name);
      }
      if (is_new) cases.push_back(std::move(one));
    }
  }
  return cases;
}

}  // namespace einforge::bench
