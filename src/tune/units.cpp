#include "tune/units.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "graph/analysis.h"
#include "plan/planner.h"
#include "tune/fingerprint.h"

namespace einforge::tune {
namespace {

using graph::Stage;
using Reads = std::unordered_map<ir::Buffer, std::vector<graph::Read>>;

/// Sorts the stages of an optimised Graph into the groups that the model's plan makes of them.
class Grouping {
 public:
  Grouping(const graph::Graph& graph, const Machine& machine, const Reads& reads)
      : leaders_(graph.stages.size()),
        is_planned_(graph.stages.size()),
        cycles_(graph.stages.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (const Stage& stage : graph.stages) positions_.emplace(stage.name(), positions_.size());
    graph::Graph rewritten = graph;
    for (const plan::Nest& root : plan::make_plan(rewritten, machine, decisions_).run) {
      std::optional<size_t> first;
      join_members(root, first);
    }
    const graph::BufferSet prepared = graph::prepared_buffers(graph);
    for (size_t i = 0; i < graph.stages.size(); ++i) {
      const ir::Buffer& output = graph.stages[i].outputs[0];
      cycles_[i] = decisions_.cycles_of(output->name);
      if (is_planned_[i] || prepared.contains(output)) continue;
      // A rewrite has folded it into its readers.
      is_planned_[i] = true;
      if (!reads.contains(output)) continue;
      for (const graph::Read& read : reads.at(output))
        leaders_[leader_of(i)] = leader_of(read.stage);
    }
  }

  /// The positions of each group's stages. Those that need only constants are in none.
  std::map<size_t, std::vector<size_t>> groups() {
    std::map<size_t, std::vector<size_t>> found;
    for (size_t i = 0; i < leaders_.size(); ++i) {
      if (is_planned_[i]) found[leader_of(i)].push_back(i);
    }
    return found;
  }

  [[nodiscard]] double cycles(size_t stage) const { return cycles_[stage]; }

 private:
  size_t leader_of(size_t stage) {
    while (leaders_[stage] != stage) stage = leaders_[stage] = leaders_[leaders_[stage]];
    return stage;
  }

  void join_members(const plan::Nest& nest, std::optional<size_t>& first) {
    const std::string path = decisions_.path_of(nest.stage);
    // A pack may be fused with its operand's producer, which would chain all layers into one group.
    if (path.find("/pack") == std::string::npos) {
      const size_t stage = positions_.at(plan::origin_of(path));
      is_planned_[stage] = true;
      if (!first) first = stage;
      leaders_[leader_of(stage)] = leader_of(*first);
    }
    for (const plan::Level& level : nest.levels) {
      for (const plan::Nest& attached : level.attached) join_members(attached, first);
    }
  }

  plan::Decisions decisions_{plan::Choices{}};
  std::unordered_map<std::string, size_t> positions_;
  std::vector<size_t> leaders_;
  std::vector<bool> is_planned_;
  std::vector<double> cycles_;
};

graph::Graph extract(const graph::Graph& whole, const std::vector<size_t>& members,
                     const Reads& reads, const graph::BufferSet& prepared) {
  graph::Graph part{.sizes = whole.sizes};
  graph::BufferSet known;
  const auto need = [&](const ir::Buffer& buffer) {
    if (!buffer || !known.insert(buffer).second) return;
    (prepared.contains(buffer) ? part.constants : part.inputs).push_back({buffer->name, buffer});
  };
  const auto is_outside = [&](const graph::Read& read) {
    return !std::ranges::binary_search(members, read.stage);
  };
  for (const size_t member : members) {
    const Stage& stage = part.stages.emplace_back(whole.stages[member]);
    need(stage.target);
    for (const ir::Expr& load : stage.loads()) need(load->buffer);
    for (const ir::Buffer& output : stage.outputs) {
      known.insert(output);
      const auto readers = reads.find(output);
      if (readers == reads.end() || std::ranges::any_of(readers->second, is_outside) ||
          std::ranges::count(whole.outputs, output, &graph::Port::buffer) > 0) {
        part.outputs.push_back({output->name, output});
      }
    }
  }
  return part;
}

std::string summary_of(const graph::Graph& graph) {
  constexpr size_t kMostShown = 4;
  const auto listed = [&](std::vector<graph::Port> ports) {
    std::vector<std::string> texts;
    for (const graph::Port& port : ports) {
      std::vector<int64_t> shape;
      for (const ir::Expr& extent : port.buffer->shape) shape.push_back(graph.sample(extent));
      texts.push_back(fmt::format("{}:{}[{}]", port.name, ir::to_string(port.buffer->type),
                                  fmt::join(shape, ", ")));
    }
    if (texts.size() > kMostShown) {
      texts.resize(kMostShown);
      texts.emplace_back("...");
    }
    return fmt::to_string(fmt::join(texts, ", "));
  };
  std::vector<graph::Port> sources = graph.inputs;
  sources.insert(sources.end(), graph.constants.begin(), graph.constants.end());
  return fmt::format("{} -> {}", listed(std::move(sources)), listed(graph.outputs));
}

Unit unit_of(graph::Graph graph) {
  Unit unit{.key = fingerprint(graph, graph.stages, Detail::Exact),
            .family = fingerprint(graph, graph.stages, Detail::Structure),
            .summary = summary_of(graph),
            .places = {{}}};
  for (const Stage& stage : graph.stages) {
    unit.points += graph::sample_points(graph, stage);
    unit.places[0].push_back(stage.name());
  }
  unit.graph = std::move(graph);
  return unit;
}

}  // namespace

plan::Choices Unit::numbered(const plan::Choices& named) const {
  plan::Choices result;
  for (const auto& [name, option] : named) {
    const std::string origin = plan::origin_of(name);
    const auto stage = std::ranges::find(places[0], origin);
    if (stage == places[0].end()) continue;
    result[std::to_string(stage - places[0].begin()) + name.substr(origin.size())] = option;
  }
  return result;
}

plan::Choices Unit::named(const plan::Choices& numbered, size_t place) const {
  plan::Choices result;
  for (const auto& [name, option] : numbered) {
    size_t stage = places[place].size();
    const char* rest = std::from_chars(name.data(), name.data() + name.size(), stage).ptr;
    if (stage < places[place].size()) result[places[place][stage] + rest] = option;
  }
  return result;
}

std::vector<const Unit*> Division::units() const {
  std::vector<const Unit*> all;
  for (const Unit& group : groups) all.push_back(&group);
  if (whole) all.push_back(&*whole);
  return all;
}

Division divide(const graph::Graph& optimized, const Machine& machine) {
  const Reads reads = graph::reads_of(optimized);
  const graph::BufferSet prepared = graph::prepared_buffers(optimized);
  Grouping grouping(optimized, machine, reads);
  const auto groups = grouping.groups();
  Division division;
  std::unordered_map<std::string, size_t> by_key;
  for (const auto& [leader, members] : groups) {
    Unit unit = unit_of(extract(optimized, members, reads, prepared));
    const auto [entry, is_new] = by_key.emplace(unit.key, division.groups.size());
    if (is_new) {
      division.groups.push_back(std::move(unit));
    } else {
      division.groups[entry->second].places.push_back(std::move(unit.places[0]));
    }
    for (const size_t member : members)
      division.groups[entry->second].cycles += grouping.cycles(member);
  }
  std::ranges::stable_sort(division.groups, std::greater{}, &Unit::cycles);
  if (groups.size() > 1) division.whole = unit_of(optimized);
  // What is measured and checked is then the very plan that the program gets.
  if (groups.size() == 1) division.groups[0].graph = optimized;
  return division;
}

}  // namespace einforge::tune
