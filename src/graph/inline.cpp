#include <algorithm>

#include "graph/analysis.h"
#include "graph/copies.h"
#include "graph/optimize.h"
#include "ir/traverse.h"

namespace einforge::graph {
namespace {

using ir::Expr;

// The size limit keeps compile time linear in the number of statements.
constexpr int kMaxNodes = 300;
constexpr int kCheapOnce = 8;
constexpr int kCheapInAll = 24;

bool is_too_large(const Expr& e) {
  int nodes = 0;
  ir::visit({e}, [&](const Expr&) { return ++nodes <= kMaxNodes; });
  return nodes > kMaxNodes;
}

/// What decides whether a stage may move into its readers.
struct Uses {
  explicit Uses(const Graph& graph)
      : reads(reads_of(graph)),
        outputs(stored_buffers(graph)),
        overwritten(overwritten_buffers(graph)),
        prepared(prepared_buffers(graph)) {}

  [[nodiscard]] bool may_move(const Stage& stage) const {
    return stage.outputs.size() == 1 && !outputs.contains(stage.outputs[0]) &&
           !reads_any(stage, overwritten);
  }

  std::unordered_map<ir::Buffer, std::vector<Read>> reads;
  BufferSet outputs, overwritten, prepared;
};

/// Whether `load` reads all of `producer`, an element for each point of `reader`.
bool is_elementwise(const Stage& producer, const Stage& reader, const Expr& load) {
  if (producer.axes.size() != reader.axes.size()) return false;
  return std::ranges::all_of(reader.axes, [&](const Axis& axis) {
    const auto subscript = std::ranges::find(load->args, axis.var);
    return subscript != load->args.end() &&
           producer.axes[subscript - load->args.begin()].end == axis.end;
  });
}

/// Whether it sums enough products that its epilogue costs nothing beside them.
bool is_long_product(const Graph& graph, const Stage& stage) {
  constexpr double kLong = 8;
  return stage.kind == StageKind::Reduce && stage.reducer.kind == ReducerKind::Sum &&
         stage.terms[0].op() == ir::Op::Mul && stage.terms[0][0] != stage.terms[0][1] &&
         sample_points(graph, stage) >= kLong * sample_elements(graph, stage.outputs[0]);
}

/// Whether its readers would evaluate it hardly more often than it has points.
bool is_read_once(const Graph& graph, const Stage& stage, const std::vector<Read>& reads) {
  return reads.size() == 1 &&
         sample_points(graph, graph.stages[reads[0].stage]) <= 1.1 * sample_points(graph, stage);
}

bool is_worth_inlining(const Graph& graph, const Stage& stage, const std::vector<Read>& reads,
                       bool is_prepared) {
  const int cost = cost_of(stage.results);
  if (is_too_large(stage.results[0])) return false;
  if (cost <= 1) return true;
  if (is_prepared) {
    // Done once it is free, unless it widens the data that each call has to fetch.
    double read = 0;
    for (const Expr& load : stage.loads()) read += sample_bytes(graph, load->buffer);
    if (sample_bytes(graph, stage.outputs[0]) <= read) return false;
  }
  if (cost <= kCheapOnce && cost * std::ssize(reads) <= kCheapInAll) return true;
  return is_read_once(graph, stage, reads);
}

}  // namespace

void inline_maps(Graph& graph) {
  const Uses uses(graph);
  std::unordered_map<ir::Buffer, const Stage*> inlined;
  std::unordered_map<ir::Buffer, const Stage*> products;  // Each has one reader.
  for (Stage& stage : graph.stages) {
    bool changed = false;
    ir::Rewriter expand([&](const Expr& e) {
      const auto found = inlined.find(e->buffer);
      if (found == inlined.end()) return e;
      changed = true;
      const Stage& map = *found->second;
      return ir::substitute(map.results[0], ir::pair_up(vars_of(map.axes), e->args));
    });
    stage.map_exprs([&](const Expr& e) { return expand(e); });
    if (changed) simplify_stage(graph, stage);

    const auto reads = uses.reads.find(stage.outputs[0]);
    if (reads == uses.reads.end() || !uses.may_move(stage)) continue;
    if (reads->second.size() == 1 && is_long_product(graph, stage))
      products.emplace(stage.outputs[0], &stage);
    if (stage.kind != StageKind::Map) continue;
    // A bias or a residual is better added once, to the product's registers, than by each reader.
    const auto finishes = [&](const Expr& load) {
      const auto product = products.find(load->buffer);
      return product != products.end() && is_elementwise(*product->second, stage, load);
    };
    if (cost_of(stage.results) > 1 && std::ranges::any_of(stage.loads(), finishes) &&
        !(is_read_once(graph, stage, reads->second) &&
          graph.stages[reads->second[0].stage].kind == StageKind::Map)) {
      continue;
    }
    // The map might not use a subscript, and its check would be lost.
    if (std::ranges::any_of(reads->second, [](const Read& r) { return r.load->has_check; }))
      continue;
    // A range that could fail cannot be worked out ahead for a whole tile.
    const auto ends_a_range = [&](const Read& read) {
      return std::ranges::any_of(graph.stages[read.stage].inner, [&](const Axis& axis) {
        return ir::contains(axis.begin, read.load) || ir::contains(axis.end, read.load);
      });
    };
    if (stage.results[0]->has_check && std::ranges::any_of(reads->second, ends_a_range)) continue;
    if (is_worth_inlining(graph, stage, reads->second, uses.prepared.contains(stage.outputs[0]))) {
      inlined.emplace(stage.outputs[0], &stage);
    }
  }
  remove_dead_stages(graph);
}

void remove_output_copies(Graph& graph) {
  const Uses uses(graph);
  BufferSet computed;
  std::unordered_map<ir::Buffer, ir::Buffer> homes;
  BufferSet copies;
  for (const Stage& stage : graph.stages) {
    const ir::Buffer& result = stage.outputs[0];
    const ir::Buffer source = copied_by(stage);
    if (computed.contains(source) && !uses.outputs.contains(source) &&
        !uses.overwritten.contains(result) &&
        std::ranges::count(graph.outputs, result, &Port::buffer) > 0 &&
        homes.emplace(source, result).second) {
      copies.insert(result);
    } else if (!uses.prepared.contains(result) && !(stage.target && graph.updated_input(result))) {
      computed.insert(stage.outputs.begin(), stage.outputs.end());
    }
  }
  std::erase_if(graph.stages,
                [&](const Stage& stage) { return copies.contains(stage.outputs[0]); });
  ir::Rewriter redirect([&](const Expr& e) {
    const auto home = homes.find(e->buffer);
    return home == homes.end() ? e : ir::with_buffer(e, home->second, e->args);
  });
  for (size_t i = 0; i < graph.stages.size() && !homes.empty(); ++i) {
    graph.stages[i].map_exprs(std::ref(redirect));
    for (ir::Buffer& output : graph.stages[i].outputs) {
      if (homes.contains(output)) output = homes.at(output);
    }
  }
}

void fuse_epilogues(Graph& graph) {
  const Uses uses(graph);
  std::unordered_map<ir::Buffer, size_t> movable;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    Stage& stage = graph.stages[i];
    Expr chosen;  // The load of the latest reduction that this map alone reads.
    for (const Expr& load : stage.kind == StageKind::Map ? stage.loads() : ir::Exprs{}) {
      const auto found = movable.find(load->buffer);
      if (found == movable.end() || !is_elementwise(graph.stages[found->second], stage, load) ||
          uses.prepared.contains(load->buffer) != uses.prepared.contains(stage.outputs[0])) {
        continue;
      }
      if (!chosen || movable.at(chosen->buffer) < found->second) chosen = load;
    }
    if (chosen) {
      Stage fused = graph.stages[movable.at(chosen->buffer)];
      ir::Rewriter rename(nullptr, ir::pair_up(vars_of(fused.axes), chosen->args));
      fused.map_exprs([&](const Expr& e) { return rename(e); });
      fused.results = ir::substitute(stage.results, {{chosen, fused.results[0]}});
      fused.axes = stage.axes;
      fused.outputs = stage.outputs;
      stage = std::move(fused);
    }
    const auto reads = uses.reads.find(stage.outputs[0]);
    if (stage.kind == StageKind::Reduce && reads != uses.reads.end() && reads->second.size() == 1 &&
        uses.may_move(stage) && !is_too_large(stage.results[0])) {
      movable.emplace(stage.outputs[0], i);
    }
  }
  remove_dead_stages(graph);
}

}  // namespace einforge::graph
