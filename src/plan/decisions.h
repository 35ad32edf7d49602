#pragma once

// Every decision of the planner passes through here, which is how the tuner learns of the others
// that were possible, and has one of them taken.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "plan/choices.h"

namespace einforge::plan {

struct Decision {
  std::string name;
  Option taken;
  bool is_overridden = false;
  std::vector<Option> others;  ///< The most promising first.
  double cycles = 0;           ///< Of the stages that it bears on.
};

class Decisions {
 public:
  /// Leaves everything to the model, and keeps no list.
  Decisions() = default;
  explicit Decisions(Choices overrides) : overrides_(std::move(overrides)), is_open_(true) {}

  /// Whether alternatives are worth working out.
  [[nodiscard]] bool is_open() const { return is_open_; }

  /// The override if it is among `others`, and otherwise `model`. So no override needs checking.
  Option pick_option(const std::string& stage, std::string_view knob, const Option& model,
                     std::vector<Option> others);
  int64_t pick(const std::string& stage, std::string_view knob, int64_t model,
               const std::vector<int64_t>& others);
  bool pick_flag(const std::string& stage, std::string_view knob, bool model);

  /// A stage that a rewrite adds is known by a path, "y/pack0", since its own name depends on the
  /// rest of the program.
  void derive(const std::string& added, const std::string& from, std::string_view rewrite);
  [[nodiscard]] std::string path_of(const std::string& stage) const;

  /// What `stage` costs in each call.
  void weigh(const std::string& stage, double cycles);
  /// With the stages that were derived from it.
  [[nodiscard]] double cycles_of(const std::string& stage) const;

  /// Those that bear on calls and had an alternative, in the order that they were made.
  [[nodiscard]] std::vector<Decision> made() const;

 private:
  Choices overrides_;
  bool is_open_ = false;
  std::vector<Decision> made_;
  std::map<std::string, std::string> paths_;
  std::map<std::string, int> derived_;    ///< How many stages, by the start of their path.
  std::map<std::string, double> cycles_;  ///< By path, with those of the stages derived from it.
};

/// The program's own stage that a path or a decision's name starts with.
std::string origin_of(std::string_view name);

}  // namespace einforge::plan
