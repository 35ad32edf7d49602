#include "bench/compare.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "bench/table.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace einforge::bench {
namespace {

/// The Hodges-Lehmann interval of after / before. It assumes nothing of the times' distribution,
/// and a few wild samples do not move it.
std::optional<std::pair<double, double>> ratio_interval(const std::vector<double>& before,
                                                        const std::vector<double>& after) {
  std::vector<double> ratios;
  for (const double old_time : before) {
    for (const double new_time : after) ratios.push_back(new_time / old_time);
  }
  std::ranges::sort(ratios);
  // The Mann-Whitney statistic is close to normal. This leaves 1% beyond each end.
  constexpr double kDeviations = 2.326;
  const auto pairs = static_cast<double>(ratios.size());
  const double deviation =
      std::sqrt(pairs * static_cast<double>(before.size() + after.size() + 1) / 12);
  const double outside = std::floor((pairs / 2) - (kDeviations * deviation));
  if (outside < 0) return std::nullopt;
  const auto skipped = static_cast<size_t>(outside);
  return std::pair(ratios[skipped], ratios[ratios.size() - 1 - skipped]);
}

std::string key_of(const Row& row, bool is_exact) {
  Params params = row.params;
  if (!is_exact) {
    std::erase_if(params, [](const Param& param) { return is_flag(param.name); });
    // pandas saves 64 as 64.0, in a column that has gaps.
    for (Param& param : params) {
      if (const auto number = to_number<double>(param.value)) param.value = fmt::to_string(*number);
    }
  }
  return identity_of(row.name, std::move(params));
}

std::string describe(const Host& host) { return fmt::format("{}, {} cores", host.cpu, host.cores); }

/// What a row ran with, of the things that are not its program's.
std::string conditions_of(const Row& row) {
  Params flags;
  if (row.threads > 0) flags.push_back({"threads", std::to_string(row.threads)});
  if (!row.isa.empty()) flags.push_back({"isa", row.isa});
  for (const Param& param : row.params) {
    const bool is_listed = std::ranges::count(flags, param.name, &Param::name) > 0;
    if (is_flag(param.name) && !is_listed) flags.push_back(param);
  }
  return std::string(trim(identity_of("", std::move(flags))));
}

std::string time_of(const Row& row) {
  return row.error.empty() ? format_seconds(row.seconds()) : "failed";
}

class Report {
 public:
  explicit Report(double threshold) : threshold_(threshold) {}

  void add(const std::string& label, const Row& before, const Row& after) {
    Cells cells{label, time_of(before), time_of(after), "", "", ""};
    if (before.error.empty() && after.error.empty()) {
      const Change change = judge(before.samples, after.samples, threshold_);
      constexpr std::array kWords{"same", "faster", "SLOWER", "unsure"};
      cells[3] = fmt::format("{:+.1f}%", 100 * (change.ratio - 1));
      cells[4] = change.noise ? fmt::format("±{:.1f}%", 100 * *change.noise) : "unknown";
      cells[5] = kWords[static_cast<size_t>(change.verdict)];
      regressions_ += change.verdict == Verdict::Slower ? 1 : 0;
      log_ratios_.push_back(std::log(change.ratio));
      if (!change.noise)
        notes_.insert("Some cases have too few samples to show a change; 5 a side can.");
      if (conditions_of(before) != conditions_of(after)) {
        notes_.insert(fmt::format("Cases that ran with '{}' now ran with '{}'.",
                                  conditions_of(before), conditions_of(after)));
      }
    } else if (before.error.empty()) {
      cells[5] = "FAILS";
      ++regressions_;
      notes_.insert(fmt::format("{} fails: {}", label, after.error));
    } else {
      cells[5] = after.error.empty() ? "mended" : "still fails";
    }
    add_cells(std::move(cells));
  }

  void add_cells(Cells cells) {
    ++counts_[cells.back()];
    table_.push_back(std::move(cells));
  }

  void note(std::string text) { notes_.insert(std::move(text)); }

  [[nodiscard]] Comparison finish() const {
    std::vector<std::string> tallies;
    for (const auto& [verdict, count] : counts_)
      tallies.push_back(fmt::format("{} {}", count, verdict));
    std::string text =
        fmt::format("{}\n{}.", format_table(table_, "<>>>><"), fmt::join(tallies, ", "));
    if (!log_ratios_.empty()) {
      double mean = 0;
      for (const double value : log_ratios_)
        mean += value / static_cast<double>(log_ratios_.size());
      text += fmt::format(" The geometric mean of the times is {:+.1f}%.", 100 * std::expm1(mean));
    }
    for (const std::string& line : notes_) text += "\n" + line;
    return {text + "\n", regressions_};
  }

 private:
  double threshold_;
  std::vector<Cells> table_{{"Case", "Old", "New", "Change", "Noise", "Verdict"}};
  std::map<std::string, int> counts_;
  std::set<std::string> notes_;
  std::vector<double> log_ratios_;
  int regressions_ = 0;
};

}  // namespace

Change judge(const std::vector<double>& before, const std::vector<double>& after,
             double threshold) {
  Change change{.ratio = std::ranges::min(after) / std::ranges::min(before)};
  const auto interval = ratio_interval(before, after);
  if (interval) change.noise = std::sqrt(interval->second / interval->first) - 1;
  const double limit = 1 + threshold;
  const double size = std::max(change.ratio, 1 / change.ratio);
  if (size <= limit) return change;
  change.verdict = Verdict::Unsure;
  // The load of a busy machine drifts between runs by about as much as it varies within one.
  if (!interval || size <= 1 + *change.noise) return change;
  if (change.ratio > 1 && interval->first > limit) change.verdict = Verdict::Slower;
  if (change.ratio < 1 && interval->second < 1 / limit) change.verdict = Verdict::Faster;
  return change;
}

std::vector<std::optional<size_t>> match_rows(const std::vector<Row>& before,
                                              const std::vector<Row>& after) {
  std::vector<std::optional<size_t>> matches(after.size());
  std::vector<bool> is_taken(before.size());
  for (const bool is_exact : {true, false}) {
    std::map<std::string, std::array<std::vector<size_t>, 2>> sides;
    for (size_t i = 0; i < before.size(); ++i) {
      if (!is_taken[i]) sides[key_of(before[i], is_exact)][0].push_back(i);
    }
    for (size_t i = 0; i < after.size(); ++i) {
      if (!matches[i]) sides[key_of(after[i], is_exact)][1].push_back(i);
    }
    for (const auto& [key, rows] : sides) {
      if (rows[0].size() != 1 || rows[1].size() != 1) continue;
      matches[rows[1][0]] = rows[0][0];
      is_taken[rows[0][0]] = true;
    }
  }
  return matches;
}

std::vector<Row> own_rows(const Results& results) {
  std::vector<Row> rows = results.rows;
  std::erase_if(rows, [](const Row& row) { return row.contender != kOwnContender; });
  return rows;
}

Comparison compare(const Results& before, const Results& after, double threshold) {
  const std::vector<Row> old_rows = own_rows(before);
  std::vector<Row> rows = own_rows(after);
  const std::vector<std::optional<size_t>> matches = match_rows(old_rows, rows);
  if (std::ranges::count(matches, std::optional<size_t>()) == std::ssize(matches)) {
    fail("the two results have no case in common: cases match by name and parameters");
  }
  for (size_t i = 0; i < old_rows.size(); ++i) {
    if (std::ranges::count(matches, std::optional(i)) == 0) rows.push_back(old_rows[i]);
  }

  Report report(threshold);
  const std::vector<std::string> labels = labels_of(rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i >= matches.size()) {
      report.add_cells({labels[i], time_of(rows[i]), "", "", "", "missing"});
    } else if (!matches[i]) {
      report.add_cells({labels[i], "", time_of(rows[i]), "", "", "new"});
    } else {
      report.add(labels[i], old_rows[*matches[i]], rows[i]);
    }
  }
  if (describe(before.host) != describe(after.host)) {
    report.note(fmt::format("The machines differ: the old is {}, and the new is {}.",
                            describe(before.host), describe(after.host)));
  }
  return report.finish();
}

}  // namespace einforge::bench
