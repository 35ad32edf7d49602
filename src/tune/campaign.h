#pragma once

// The search for a program's plan: its groups one by one, and then all of it.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "driver/backend.h"
#include "tune/contest.h"
#include "tune/experience.h"
#include "tune/tune.h"

namespace einforge::tune {

class Campaign {
 public:
  /// With `start`, that is the baseline in place of the model's plan, all candidates pack the
  /// constants as it does, and nothing is recorded. `job` has been through driver::job_for.
  Campaign(const driver::Job& job, const Settings& settings,
           std::optional<plan::Choices> start = {});

  /// Settings::on_round and the bar show the progress of `overall`, of which `budget` is a share.
  Outcome run(Budget& budget, const Budget& overall);

  [[nodiscard]] const graph::Graph& optimized() const { return graph_; }
  [[nodiscard]] const Machine& machine() const { return machine_; }
  /// The best so far.
  [[nodiscard]] const plan::Choices& choices() const { return choices_; }

 private:
  void search(Budget& budget);
  void search_part(const Division& division, Part part, Budget& budget);
  void follow_records();
  void hold_contest(const Unit& unit, bool is_whole, Budget& budget, Part candidates = {});
  void adopt(const Unit& unit, const plan::Choices& choices);
  void report(bool is_last);
  [[nodiscard]] Contest::Rules rules_for(const graph::Graph& graph) const;
  [[nodiscard]] std::string plan() const;

  const driver::Job& job_;
  const Settings& settings_;
  std::shared_ptr<const driver::DeviceTarget> target_;  ///< Set for a device.
  Machine machine_;
  graph::Graph graph_;
  std::optional<plan::Choices> start_;
  std::map<std::string, DLTensor> samples_;
  Experience experience_;
  plan::Choices choices_;
  Outcome outcome_;
  const Budget* overall_ = nullptr;
  double last_drawn_ = 0;
};

}  // namespace einforge::tune
