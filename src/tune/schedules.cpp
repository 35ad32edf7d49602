#include "tune/schedules.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "driver/blueprint.h"
#include "externs/call.h"
#include "ir/calls.h"
#include "support/error.h"
#include "support/log.h"
#include "tune/contest.h"
#include "tune/function_rig.h"
#include "tune/interrupt.h"

namespace einforge::tune {
namespace {

using schedule::State;
using schedule::Trace;
using schedule::Value;

plan::Option to_option(const Value& decision) {
  const auto* factors = decision.as<schedule::Values>();
  plan::Option option;
  for (const Value& item : factors != nullptr ? *factors : schedule::Values{decision}) {
    option.push_back(std::get<int64_t>(item.content));
  }
  return option;
}

/// Some of the other decisions that were open to a step, the nearest first.
std::vector<plan::Option> alternatives(const schedule::Record& record, schedule::Random& random) {
  constexpr int kDraws = 128;
  const plan::Option taken = to_option(record.arguments.back());
  std::set<std::pair<double, plan::Option>> by_distance;
  for (int i = 0; i < kDraws; ++i) {
    plan::Option other = to_option(record.draw(random));
    double distance = 0;
    for (size_t j = 0; j < taken.size(); ++j) {
      distance += std::abs(std::log1p(std::abs(other[j])) - std::log1p(std::abs(taken[j])));
    }
    if (other != taken) by_distance.emplace(distance, std::move(other));
  }
  std::vector<plan::Option> others;
  for (const auto& entry : by_distance) others.push_back(entry.second);
  return others;
}

/// A decision is named by its step's position, and a candidate's plan is its trace.
class Replays {
 public:
  explicit Replays(const State& given) : given_(given) {}

  [[nodiscard]] State replay(const Trace& trace, schedule::Settings settings) const {
    State state = given_.restarted(settings);
    state.replay(trace);
    return state;
  }

  Candidate candidate(const plan::Choices& choices) {
    Trace trace = given_.trace();
    for (const auto& [step, option] : choices) {
      Value& decision = trace.records[std::stoul(step)].arguments.back();
      decision = decision.as<int64_t>() != nullptr ? Value{option[0]} : schedule::list_of(option);
    }
    trace = replay(trace, kQuiet).trace();
    Candidate candidate{.plan = trace.to_json()};
    for (size_t i = 0; i < trace.records.size(); ++i) {
      const schedule::Record& record = trace.records[i];
      if (!record.draw) continue;
      const plan::Decision& decision = candidate.decisions.emplace_back(
          plan::Decision{std::to_string(i), to_option(record.arguments.back()),
                         record.arguments.back() != given_.trace().records[i].arguments.back(),
                         alternatives(record, random_)});
      if (decision.is_overridden) candidate.choices[decision.name] = decision.taken;
    }
    return candidate;
  }

  [[nodiscard]] ir::PrimFunc function(const std::string& plan) const {
    return replay(Trace::from_json(plan), kQuiet).function();
  }

 private:
  static constexpr schedule::Settings kQuiet{.shows_script = false};

  const State& given_;
  schedule::Random random_{0};
};

}  // namespace

State search_decisions(const State& given, double seconds, std::optional<int64_t> trials,
                       const std::map<std::string, int64_t>& sizes) {
  if (!(seconds > 0) || std::isinf(seconds) || trials.value_or(1) <= 0) {
    fail("a search needs a finite number of seconds, and more than 0 seconds and trials");
  }
  if (std::ranges::none_of(given.trace().records, [](const auto& step) { return !!step.draw; })) {
    fail("the schedule has no sample_perfect_tile or sample_categorical, so nothing to search");
  }
  for (const ir::Expr& call : ir::extern_calls(ir::exprs_of(given.function().body))) {
    const auto callee = externs::find(ir::callee_of(call));
    if (!callee || !callee->may_need_python()) continue;
    warn(
        fmt::format("the schedule is not tuned: trials run in another process, where the extern "
                    "'{}' would have to be a C function",
                    ir::callee_of(call)));
    return given;
  }
  const InterruptGuard guard;
  Budget budget(seconds, trials ? static_cast<double>(*trials) : kNever);
  const graph::Graph none;
  const Machine machine = driver::machine_for({.graph = none});
  const CallSizes call = size_call(given.function(), sizes);
  Replays replays(given);
  const auto function_of = [&](const std::string& plan) { return replays.function(plan); };
  Contest contest({}, {[&](const plan::Choices& choices) { return replays.candidate(choices); },
                       [&](const std::string& baseline) {
                         return make_function_rig(function_of, baseline, call, machine);
                       },
                       machine.threads});
  if (const auto problem = contest.time_baseline(budget)) {
    warn("the schedule is not tuned: " + *problem);
    return given;
  }
  contest.run({}, {}, budget, [] {});
  if (is_interrupted()) {
    warn(fmt::format("tuning was interrupted after {} candidates, and the best so far is kept",
                     budget.trials()));
  }
  if (contest.leader().choices.empty()) return given;
  return replays.replay(Trace::from_json(contest.leader().plan), given.settings());
}

}  // namespace einforge::tune
