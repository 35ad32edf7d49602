#include "plan/fusion.h"

#include <algorithm>
#include <optional>
#include <set>

namespace einforge::plan {
namespace {

using graph::Stage;

// These bound the work for each stage, which keeps planning linear in their number.
constexpr size_t kMaxMembers = 24;
constexpr size_t kLookahead = 8;
/// A stage that slows its group by more than this part is not worth looking beyond.
constexpr double kTolerableLoss = 0.3;
/// Cycles for each byte of a large intermediate, beyond its traffic: memory is worth saving.
constexpr double kCostOfStoring = 1.0 / 32;

class Grouper {
 public:
  Grouper(const Target& target, const std::vector<TiledStage>& stages)
      : target_(target),
        stages_(stages),
        outputs_(graph::stored_buffers(target.graph)),
        nodes_(stages.size()) {
    const graph::BufferSet overwritten = graph::overwritten_buffers(target.graph);
    std::unordered_map<ir::Buffer, size_t> producers;
    for (size_t i = 0; i < stages.size(); ++i) {
      const Stage& stage = *stages[i].stage;
      // A panel pack goes wherever its reader does.
      const Stage* reader = stages[i].panel_reader;
      const size_t owner = reader != nullptr ? reader - target.graph.stages.data() : i;
      if (reader != nullptr) nodes_[owner].panels.push_back(i);
      nodes_[owner].is_pinned |=
          stage.kind == graph::StageKind::Update || graph::reads_any(stage, overwritten);
      for (const ir::Expr& load : stage.loads()) {
        const auto producer = producers.find(load->buffer);
        if (producer == producers.end()) continue;
        nodes_[owner].producers.insert(producer->second);
        nodes_[producer->second].readers.insert(owner);
      }
      if (reader != nullptr) continue;
      for (const ir::Buffer& output : stage.outputs) producers.emplace(output, i);
    }
  }

  std::vector<GroupModel> run() {
    std::vector<GroupModel> groups;
    for (size_t i = stages_.size(); i-- > 0;) {
      if (stages_[i].panel_reader == nullptr && !nodes_[i].is_placed) groups.push_back(grow(i));
    }
    std::ranges::reverse(groups);
    return groups;
  }

 private:
  struct Node {
    std::set<size_t> producers, readers;
    std::vector<size_t> panels;
    bool is_pinned = false;
    bool is_placed = false;  ///< In a finished group, which runs after any that is still to come.
    std::optional<double> cycles_alone;
  };

  [[nodiscard]] GroupModel with_panels(GroupModel group, size_t stage) const {
    for (const size_t panel : nodes_[stage].panels) group.add(stages_[panel], false);
    group.optimize();
    return group;
  }

  [[nodiscard]] GroupModel alone(size_t stage) const {
    return with_panels({target_, stages_[stage]}, stage);
  }

  [[nodiscard]] bool is_prepared(size_t stage) const {
    return target_.prepared.contains(stages_[stage].stage->outputs[0]);
  }

  /// What it costs to leave `stage` out of the group that reads it.
  double cycles_apart(size_t stage, bool is_stored_anyway) {
    std::optional<double>& cycles = nodes_[stage].cycles_alone;
    if (!cycles) cycles = alone(stage).cycles();
    const double bytes = graph::sample_bytes(target_.graph, stages_[stage].stage->outputs[0]);
    const double excess = std::max(bytes - static_cast<double>(target_.machine.l2_bytes), 0.0);
    return *cycles + (is_stored_anyway ? 0 : excess * kCostOfStoring);
  }

  /// Adds producers, latest first, and keeps as many as gained most in all. One that gains nothing
  /// by itself may lead to one that does, as the stages between attention's two products do.
  GroupModel grow(size_t root) {
    GroupModel group = alone(root);
    GroupModel best = group;
    std::vector<size_t> members{root};
    size_t best_count = 1;
    double apart = group.cycles();
    double best_gain = 0;
    std::set<size_t> candidates = nodes_[root].producers;
    while (!candidates.empty() && members.size() < std::min(kMaxMembers, best_count + kLookahead)) {
      const size_t next = candidates.extract(std::prev(candidates.end())).value();
      const Node& node = nodes_[next];
      const auto is_member = [&](size_t stage) { return std::ranges::count(members, stage) > 0; };
      const auto runs_no_sooner = [&](size_t stage) {
        return is_member(stage) || nodes_[stage].is_placed;
      };
      if (node.is_pinned || node.is_placed || is_prepared(next) != is_prepared(root) ||
          !std::ranges::all_of(node.readers, runs_no_sooner)) {
        continue;
      }
      const bool is_stored = !std::ranges::all_of(node.readers, is_member) ||
                             std::ranges::any_of(stages_[next].stage->outputs, [&](const auto& b) {
                               return outputs_.contains(b);
                             });
      GroupModel joined = group;
      joined.add(stages_[next], is_stored);
      joined = with_panels(std::move(joined), next);
      const double own = cycles_apart(next, is_stored);
      if (joined.cycles() > (group.cycles() + own) * (1 + kTolerableLoss)) continue;

      group = std::move(joined);
      members.push_back(next);
      candidates.insert(node.producers.begin(), node.producers.end());
      apart += own;
      if (apart - group.cycles() >= best_gain) {
        best_gain = apart - group.cycles();
        best = group;
        best_count = members.size();
      }
    }
    for (size_t i = 0; i < best_count; ++i) nodes_[members[i]].is_placed = true;
    return best;
  }

  const Target& target_;
  const std::vector<TiledStage>& stages_;
  graph::BufferSet outputs_;
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<GroupModel> form_groups(const Target& target, const std::vector<TiledStage>& stages) {
  return Grouper(target, stages).run();
}

}  // namespace einforge::plan
