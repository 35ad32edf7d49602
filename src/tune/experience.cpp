#include "tune/experience.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <system_error>
#include <utility>

#include "driver/pipeline.h"
#include "plan/plan.h"
#include "support/log.h"
#include "tune/fingerprint.h"
#include "tune/proposer.h"

namespace einforge::tune {

template <class Action>
void Experience::guarded(const Action& action) {
  try {
    if (path_) action(*path_);
  } catch (const Error& problem) {
    warn(fmt::format("tuning records are not used: {}", problem.what()));
    records_.reset();
    path_.reset();
  }
}

Experience::Experience(const Machine& machine)
    : machine_(machine_key(machine)), path_(Records::default_path()) {
  guarded([&](const std::filesystem::path& path) {
    std::error_code unknown;
    if (std::filesystem::exists(path, unknown)) records_.emplace(path, Records::Mode::Read);
  });
}

void Experience::add(std::vector<Record> records) {
  // Each was timed in turns with the model's plan, so gains compare where times would not.
  std::ranges::stable_sort(records, {}, [](const Record& record) {
    return record.model_seconds > 0 ? record.seconds / record.model_seconds : 1;
  });
  for (Record& record : records) {
    if (record.machine == machine_) added_[record.group].push_back(std::move(record));
  }
}

std::optional<Record> Experience::record_for(const Unit& unit) {
  if (const auto found = added_.find(unit.key); found != added_.end()) return found->second.front();
  std::optional<Record> record;
  guarded([&](const auto&) {
    if (records_) record = records_->find(unit.key, machine_);
  });
  return record;
}

std::vector<Record> Experience::records_for(const Division& division) {
  std::vector<Record> records;
  for (const Unit* unit : division.units()) {
    if (auto record = record_for(*unit)) records.push_back(std::move(*record));
  }
  return records;
}

std::optional<plan::Choices> Experience::choices_for(const Unit& unit) {
  std::optional<Record> record = record_for(unit);
  return record ? std::optional(std::move(record->choices)) : std::nullopt;
}

std::optional<plan::Choices> Experience::choices_for(const Division& division) {
  plan::Choices all;
  const auto adopt = [&](const Unit& unit) {
    const std::optional<plan::Choices> choices = choices_for(unit);
    for (size_t place = 0; choices && place < unit.places.size(); ++place) {
      all.merge(unit.named(*choices, place));
    }
    return choices.has_value();
  };
  const bool is_found = (division.whole && adopt(*division.whole)) ||
                        std::ranges::count_if(division.groups, adopt) > 0;
  return is_found ? std::optional(std::move(all)) : std::nullopt;
}

std::vector<plan::Choices> Experience::seeds_for(const Unit& unit) {
  constexpr int kMostSeeds = 8;
  std::vector<plan::Choices> seeds;
  if (const auto own = choices_for(unit)) seeds.push_back(unit.named(*own));
  if (const auto found = added_.find(unit.key); found != added_.end()) {
    for (size_t i = 1; i < found->second.size() && i <= kMostSeeds; ++i)
      seeds.push_back(unit.named(found->second[i].choices));
  }
  guarded([&](const auto&) {
    if (!records_) return;
    for (const Record& record : records_->similar(unit.family, machine_, unit.points, kMostSeeds)) {
      seeds.push_back(unit.named(record.choices));
    }
  });
  return seeds;
}

Record Experience::completed(const Unit& unit, Record record) const {
  record.group = unit.key;
  record.machine = machine_;
  record.family = unit.family;
  record.summary = unit.summary;
  record.points = unit.points;
  record.time = std::time(nullptr);
  return record;
}

void Experience::store(const std::vector<Record>& records, Overwrite overwrite) {
  guarded([&](const std::filesystem::path& path) {
    records_.emplace(path, Records::Mode::Write).store(records, overwrite);
  });
}

void Experience::keep(const Division& division, Overwrite overwrite) {
  std::vector<Record> best;
  for (const Unit* unit : division.units()) {
    if (const auto found = added_.find(unit->key); found != added_.end())
      best.push_back(completed(*unit, found->second.front()));
  }
  if (!best.empty()) store(best, overwrite);
}

std::optional<std::string> plan_that_fits(const graph::Graph& optimized, const Machine& machine,
                                          const plan::Choices& choices) {
  try {
    std::string plan = make_candidate(optimized, machine, choices).plan;
    driver::follow_plan(optimized, machine, plan);
    return plan;
  } catch (const plan::PlanError& problem) {
    inform(fmt::format("records: their plan does not fit: {}", problem.what()));
    return std::nullopt;
  }
}

}  // namespace einforge::tune
