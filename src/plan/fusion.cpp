#include "plan/fusion.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "ir/traverse.h"

namespace einforge::plan {
namespace {

using graph::Stage;

// These bound the work for each stage, which keeps planning linear in their number.
constexpr size_t kMaxMembers = 24;
constexpr size_t kLookahead = 8;
constexpr size_t kMaxSiblings = 4;
/// A stage that slows its group by more than this part is not worth looking beyond.
constexpr double kTolerableLoss = 0.3;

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
      nodes_[owner].is_pinned |= !target.fuses || stages[i].is_root || stages[i].is_shared_pack ||
                                 stage.kind == graph::StageKind::Update ||
                                 overwritten.contains(stage.outputs[0]) ||
                                 graph::reads_any(stage, overwritten);
      for (const ir::Expr& load : stage.loads()) {
        const auto producer = producers.find(load->buffer);
        if (producer == producers.end()) continue;
        nodes_[owner].producers.insert(producer->second);
        nodes_[producer->second].readers.insert(owner);
      }
      // A tile can skip what lies outside a loaded range only if that is known beforehand.
      for (const graph::Axis& axis : stage.inner) {
        for (const ir::Expr& load : ir::collect({axis.begin, axis.end}, ir::Op::Load)) {
          if (producers.contains(load->buffer)) nodes_[producers.at(load->buffer)].is_pinned = true;
        }
      }
      if (reader != nullptr) continue;
      for (const ir::Buffer& output : stage.outputs) producers.emplace(output, i);
    }
  }

  std::vector<GroupModel> run() {
    for (size_t i = 0; i < stages_.size(); ++i) {
      Node& node = nodes_[i];
      if (node.is_pinned || node.readers.empty() || is_prepared(i)) continue;
      node.wish = static_cast<Wish>(target_.decisions.pick(
          stages_[i].stage->name(), "fuse", static_cast<int64_t>(stages_[i].wish), {0, 1, 2}));
      node.is_pinned = node.wish == Wish::Apart;
    }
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
    Wish wish = Wish::None;
    bool is_pinned = false;
    bool is_placed = false;  ///< In a finished group, which runs after any that is still to come.
    std::optional<double> cycles_alone;
  };

  void add_panels(GroupModel& group, size_t stage) const {
    for (const size_t panel : nodes_[stage].panels) group.add(stages_[panel], false);
  }

  [[nodiscard]] GroupModel alone(size_t stage) const {
    GroupModel group(target_, stages_[stage]);
    add_panels(group, stage);
    group.optimize();
    return group;
  }

  [[nodiscard]] bool is_prepared(size_t stage) const {
    return target_.prepared.contains(stages_[stage].stage->outputs[0]);
  }

  /// What it costs to leave `stage` out of the group that reads it.
  double cycles_apart(size_t stage, bool is_stored_anyway) {
    std::optional<double>& cycles = nodes_[stage].cycles_alone;
    if (!cycles) cycles = alone(stage).cycles();
    const double bytes = graph::sample_bytes(target_.graph, stages_[stage].stage->outputs[0]);
    return *cycles + (is_stored_anyway ? 0 : storing_cycles(target_.machine, bytes));
  }

  /// A group while it grows.
  struct Growth {
    GroupModel model;
    std::vector<size_t> members;
    double apart = 0;  ///< What its members would cost, each by itself.

    [[nodiscard]] bool has(size_t stage) const { return std::ranges::count(members, stage) > 0; }
    [[nodiscard]] double gain() const { return apart - model.cycles(); }
  };

  [[nodiscard]] bool may_join(const Growth& group, size_t stage) const {
    const Node& node = nodes_[stage];
    return !node.is_pinned && !node.is_placed &&
           is_prepared(stage) == is_prepared(group.members[0]);
  }

  /// The readers of `stage`, and theirs, that are in no group yet, unless they are many.
  [[nodiscard]] std::optional<std::set<size_t>> unplaced_readers(const Growth& group,
                                                                 size_t stage) const {
    std::set<size_t> found;
    for (std::vector<size_t> pending{stage}; !pending.empty();) {
      const size_t next = pending.back();
      pending.pop_back();
      for (const size_t reader : nodes_[next].readers) {
        if (group.has(reader) || nodes_[reader].is_placed || !found.insert(reader).second) continue;
        if (!may_join(group, reader) || found.size() > kMaxSiblings) return std::nullopt;
        pending.push_back(reader);
      }
    }
    return found;
  }

  /// For each of `readers`: the root's axis that each of its axes runs along with, by way of
  /// `stage`.
  [[nodiscard]] std::map<size_t, std::vector<int>> pass_on_tiles(
      const Growth& group, size_t stage, const std::set<size_t>& readers) const {
    std::map<size_t, std::vector<int>> follows{
        {stage, group.model.follows_of(*stages_[stage].stage)}};
    for (const size_t index : readers) {
      const Stage& reader = *stages_[index].stage;
      std::vector<int> own(reader.all_axes().size(), -1);
      for (const auto& [source, theirs] : follows) {
        const Stage& producer = *stages_[source].stage;
        for (const ir::Expr& load :
             producer.kind == graph::StageKind::Scan ? ir::Exprs{} : reader.loads()) {
          for (size_t d = 0;
               std::ranges::count(producer.outputs, load->buffer) > 0 && d < load->args.size();
               ++d) {
            const auto axis = std::ranges::find(reader.axes, load[d], &graph::Axis::var);
            if (axis == reader.axes.end() || axis->end != load->buffer->shape[d]) continue;
            if (std::ranges::count(own, theirs[d]) == 0)
              own[axis - reader.axes.begin()] = theirs[d];
          }
        }
      }
      follows.emplace(index, std::move(own));
    }
    return follows;
  }

  /// `group` with `stage`, and with whatever else still has to read that.
  std::optional<Growth> joined(Growth group, size_t stage) {
    auto newcomers = may_join(group, stage) ? unplaced_readers(group, stage) : std::nullopt;
    if (!newcomers) return std::nullopt;
    auto follows = pass_on_tiles(group, stage, *newcomers);
    newcomers->insert(stage);
    for (auto next = newcomers->rbegin(); next != newcomers->rend(); ++next) {
      const Node& node = nodes_[*next];
      const auto is_member = [&](size_t other) { return group.has(other); };
      const bool is_stored = !std::ranges::all_of(node.readers, is_member) ||
                             std::ranges::any_of(stages_[*next].stage->outputs, [&](const auto& b) {
                               return outputs_.contains(b);
                             });
      if (std::ranges::any_of(node.readers, is_member)) {
        group.model.add(stages_[*next], is_stored);
      } else {
        group.model.add_sibling(stages_[*next], std::move(follows.at(*next)));
      }
      add_panels(group.model, *next);
      group.members.push_back(*next);
      group.apart += cycles_apart(*next, is_stored);
    }
    group.model.optimize();
    return group;
  }

  /// Adds producers, latest first, and keeps as many as gained most in all. One that gains nothing
  /// by itself may lead to one that does, as the stages between attention's two products do.
  GroupModel grow(size_t root) {
    Growth group{alone(root), {root}};
    if (stages_[root].stage->kind == graph::StageKind::Extern) {
      nodes_[root].is_placed = true;
      return group.model;
    }
    group.apart = group.model.cycles();
    Growth best = group;
    std::set<size_t> candidates = nodes_[root].producers;
    while (!candidates.empty() &&
           group.members.size() < std::min(kMaxMembers, best.members.size() + kLookahead)) {
      const size_t next = candidates.extract(std::prev(candidates.end())).value();
      auto larger = group.has(next) ? std::nullopt : joined(group, next);
      if (!larger) continue;
      const double separate = group.model.cycles() + larger->apart - group.apart;
      const bool is_wished = nodes_[next].wish == Wish::Joined;
      if (!is_wished && larger->model.cycles() > separate * (1 + kTolerableLoss)) continue;
      for (size_t i = group.members.size(); i < larger->members.size(); ++i) {
        const std::set<size_t>& producers = nodes_[larger->members[i]].producers;
        candidates.insert(producers.begin(), producers.end());
      }
      group = std::move(*larger);
      if (is_wished || group.gain() >= best.gain()) best = group;
    }
    for (const size_t member : best.members) nodes_[member].is_placed = true;
    return best.model;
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
