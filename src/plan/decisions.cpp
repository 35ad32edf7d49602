#include "plan/decisions.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace einforge::plan {

Option Decisions::pick_option(const std::string& stage, std::string_view knob, const Option& model,
                              std::vector<Option> others) {
  constexpr size_t kMostOffered = 48;
  if (!is_open_) return model;
  Decision decision{fmt::format("{}:{}", path_of(stage), knob), model};
  const auto given = overrides_.find(decision.name);
  if (given != overrides_.end() && given->second != model &&
      std::ranges::count(others, given->second) > 0) {
    decision.taken = given->second;
    decision.is_overridden = true;
    others.insert(others.begin(), model);
  }
  for (Option& other : others) {
    if (decision.others.size() == kMostOffered) break;
    if (other != decision.taken && std::ranges::count(decision.others, other) == 0) {
      decision.others.push_back(std::move(other));
    }
  }
  return made_.emplace_back(std::move(decision)).taken;
}

int64_t Decisions::pick(const std::string& stage, std::string_view knob, int64_t model,
                        const std::vector<int64_t>& others) {
  if (!is_open_) return model;
  std::vector<Option> options;
  for (const int64_t other : others) options.push_back({other});
  return pick_option(stage, knob, {model}, std::move(options)).front();
}

bool Decisions::pick_flag(const std::string& stage, std::string_view knob, bool model) {
  return pick(stage, knob, model ? 1 : 0, {0, 1}) != 0;
}

void Decisions::derive(const std::string& added, const std::string& from,
                       std::string_view rewrite) {
  const std::string start = fmt::format("{}/{}", path_of(from), rewrite);
  paths_[added] = start + std::to_string(derived_[start]++);
}

std::string Decisions::path_of(const std::string& stage) const {
  const auto found = paths_.find(stage);
  return found == paths_.end() ? stage : found->second;
}

void Decisions::weigh(const std::string& stage, double cycles) {
  if (!is_open_) return;
  for (std::string path = path_of(stage);; path.resize(path.rfind('/'))) {
    cycles_[path] += cycles;
    if (path.find('/') == std::string::npos) break;
  }
}

double Decisions::cycles_of(const std::string& stage) const {
  const auto found = cycles_.find(path_of(stage));
  return found == cycles_.end() ? 0 : found->second;
}

std::vector<Decision> Decisions::made() const {
  std::vector<Decision> open;
  for (const Decision& decision : made_) {
    const auto cycles = cycles_.find(decision.name.substr(0, decision.name.rfind(':')));
    if (decision.others.empty() || (cycles == cycles_.end() && !decision.is_overridden)) continue;
    open.push_back(decision);
    open.back().cycles = cycles == cycles_.end() ? 0 : cycles->second;
  }
  return open;
}

std::string origin_of(std::string_view name) {
  return std::string(name.substr(0, name.find_first_of("/:")));
}

}  // namespace einforge::plan
