// Online softmax. From
//
//     m = max_J f        e = exp((f - m) * c)        z = sum_J e        o = sum_J e * v
//
// it makes the same four over one block of J, each block with its own maximum, and one reduction
// over the blocks that carries (m, z, o) and rescales the sums whenever the maximum grows.

#include <algorithm>
#include <limits>

#include "graph/analysis.h"
#include "graph/optimize.h"
#include "ir/traverse.h"
#include "plan/rewrite.h"
#include "plan/softmax.h"

namespace einforge::plan {
namespace {

using graph::Axis;
using graph::Graph;
using graph::Stage;
using ir::Expr;
using ir::Exprs;
using ir::Op;

/// A sum of the weights `e`, each times something.
struct WeightedSum {
  size_t stage;
  Exprs rows;               ///< Its variables for the maximum's axes.
  std::vector<Axis> extra;  ///< Its other axes.
  Expr term;                ///< Without the factors that do not move along J...
  Expr scaled_state;        ///< ...which multiply the total instead.
};

struct Softmax {
  size_t maximum = 0;
  size_t weights = 0;
  Expr maximum_load;  ///< In the weights' stage, as is all below.
  Expr difference;    ///< f - m
  Axis position;      ///< J
  std::vector<WeightedSum> sums;
  std::vector<Axis> extra;
};

bool is_reduction(const Stage& stage, graph::ReducerKind kind) {
  return stage.kind == graph::StageKind::Reduce && stage.reducer.kind == kind &&
         stage.inner.size() == 1 && stage.outputs.size() == 1;
}

/// The axes of `stage` that `subscripts` leave out, if those are distinct axes of these extents.
std::optional<std::vector<Axis>> other_axes(const Stage& stage, const Exprs& subscripts,
                                            const Exprs& extents) {
  std::vector<Axis> others = stage.axes;
  for (size_t d = 0; d < subscripts.size(); ++d) {
    const auto axis = std::ranges::find(others, subscripts[d], &Axis::var);
    if (axis == others.end() || axis->end != extents[d]) return std::nullopt;
    others.erase(axis);
  }
  return others;
}

std::optional<WeightedSum> match_sum(const Graph& graph, const Softmax& softmax,
                                     const graph::Read& read) {
  const Stage& stage = graph.stages[read.stage];
  const Stage& maximum = graph.stages[softmax.maximum];
  if (!is_reduction(stage, graph::ReducerKind::Sum) ||
      std::ranges::any_of(stage.results,
                          [&](const Expr& e) { return ir::contains(e, read.load); })) {
    return std::nullopt;
  }
  const ir::ExprMap to_sum =
      ir::pair_up(graph::vars_of(graph.stages[softmax.weights].axes), read.load->args);
  const Axis& along = stage.inner[0];
  WeightedSum sum{read.stage, ir::substitute(softmax.maximum_load->args, to_sum)};
  const auto extra = other_axes(stage, sum.rows, maximum.outputs[0]->shape);
  if (!extra || to_sum.at(softmax.position.var) != along.var) return std::nullopt;
  sum.extra = *extra;
  const Exprs bounds = ir::substitute({maximum.inner[0].begin, maximum.inner[0].end},
                                      ir::pair_up(graph::vars_of(maximum.axes), sum.rows));
  arith::Simplifier facts;
  if (facts(bounds) != facts(Exprs{along.begin, along.end})) return std::nullopt;

  int weights = 0;
  sum.scaled_state = stage.reducer.state[0];
  sum.term = hoist_factors(stage.terms[0], along.var, read.load, sum.scaled_state, weights);
  return weights == 1 ? std::optional(sum) : std::nullopt;
}

/// Whether the sums can run beside the maximum: nothing else in them may wait for it.
bool sums_are_independent(const Graph& graph, const Softmax& softmax) {
  graph::BufferSet waiting{graph.stages[softmax.maximum].outputs[0]};
  for (const Stage& stage : graph.stages) {
    if (graph::reads_any(stage, waiting))
      waiting.insert(stage.outputs.begin(), stage.outputs.end());
  }
  const ir::Buffer& weights = graph.stages[softmax.weights].outputs[0];
  return std::ranges::all_of(softmax.sums, [&](const WeightedSum& sum) {
    return std::ranges::count_if(ir::collect({sum.term}, Op::Load), [&](const Expr& load) {
             return waiting.contains(load->buffer) || load->buffer == weights;
           }) == 1;
  });
}

std::optional<Softmax> match_weights(const Graph& graph, size_t maximum_at,
                                     const graph::Read& read) {
  const Stage& maximum = graph.stages[maximum_at];
  const Stage& weights = graph.stages[read.stage];
  if (weights.kind != graph::StageKind::Map || weights.outputs.size() != 1) return std::nullopt;
  const Expr& value = weights.results[0];
  if (value.op() != Op::Math || value->math_fn() != ir::MathFn::Exp) return std::nullopt;
  const Expr difference = without_positive_scale(value[0]);
  const auto others = other_axes(weights, read.load->args, maximum.outputs[0]->shape);
  if (difference.op() != Op::Sub || difference[1] != read.load || !others || others->size() != 1) {
    return std::nullopt;
  }
  ir::ExprMap to_weights = ir::pair_up(graph::vars_of(maximum.axes), read.load->args);
  to_weights.emplace(maximum.inner[0].var, others->front().var);
  arith::Simplifier facts;
  if (facts(ir::substitute(maximum.terms[0], to_weights)) != facts(difference[0]))
    return std::nullopt;
  return Softmax{maximum_at, read.stage, read.load, difference, others->front()};
}

std::optional<Softmax> match(const Graph& graph, const Stage& maximum) {
  if (!is_reduction(maximum, graph::ReducerKind::Max) || maximum.results != maximum.reducer.state ||
      (maximum.terms[0].type() != ir::kFloat32 && maximum.terms[0].type() != ir::kFloat64)) {
    return std::nullopt;
  }
  auto reads = graph::reads_of(graph);
  std::optional<Softmax> softmax;
  for (const graph::Read& read : reads[maximum.outputs[0]]) {
    if (!softmax) softmax = match_weights(graph, &maximum - graph.stages.data(), read);
  }
  if (!softmax) return std::nullopt;
  const ir::Buffer& weights = graph.stages[softmax->weights].outputs[0];
  if (graph::stored_buffers(graph).contains(weights)) return std::nullopt;

  arith::Simplifier facts = graph.simplifier(maximum);
  // The blocks cover the weights' axis, so the range must lie in it.
  const Axis& along = maximum.inner[0];
  if (!facts.proves(ir::logical_and(ir::le(ir::index(0), along.var),
                                    ir::lt(along.var, softmax->position.end)))) {
    return std::nullopt;
  }
  for (const graph::Read& read : reads[weights]) {
    auto sum = match_sum(graph, *softmax, read);
    // What a sum needs moves up to the maximum, which must not take it across an update.
    if (!sum || std::any_of(&maximum, &graph.stages[read.stage],
                            [](const Stage& between) { return between.target != nullptr; })) {
      return std::nullopt;
    }
    if (softmax->extra.empty()) softmax->extra = sum->extra;
    if (!sum->extra.empty() && graph::ends_of(sum->extra) != graph::ends_of(softmax->extra)) {
      return std::nullopt;
    }
    softmax->sums.push_back(std::move(*sum));
  }
  // What has no extra axes is read back from their first element.
  const bool has_first = std::ranges::all_of(
      softmax->extra, [&](const Axis& axis) { return ir::as_int(axis.end).value_or(0) > 0; });
  return has_first && sums_are_independent(graph, *softmax) ? softmax : std::nullopt;
}

/// Restores "producers first", moving a stage no earlier than it has to be.
void sort_stages(Graph& graph) {
  std::unordered_map<ir::Buffer, size_t> producers;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    for (const ir::Buffer& output : graph.stages[i].outputs) producers.emplace(output, i);
  }
  std::vector<Stage> sorted;
  std::vector<bool> placed(graph.stages.size());
  std::vector<size_t> pending;
  for (size_t i = graph.stages.size(); i-- > 0;) pending.push_back(i);
  while (!pending.empty()) {
    const size_t next = pending.back();
    for (const Expr& load : graph.stages[next].loads()) {
      const auto producer = producers.find(load->buffer);
      if (producer != producers.end() && !placed[producer->second])
        pending.push_back(producer->second);
    }
    if (pending.back() != next) continue;
    pending.pop_back();
    if (!placed[next]) sorted.push_back(graph.stages[next]);
    placed[next] = true;
  }
  graph.stages = std::move(sorted);
}

template <class Item>
std::vector<Item> concat(std::vector<Item> a, const std::vector<Item>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

class Folder {
 public:
  Folder(Graph& graph, const Softmax& softmax, int64_t block)
      : graph_(graph),
        softmax_(softmax),
        maximum_(graph.stages[softmax.maximum]),
        exponential_(graph.stages[softmax.weights].results[0]),
        type_(exponential_.type()),
        block_(block),
        blocks_{ir::var(softmax.position.var->name + ".block"), ir::index(0),
                arith::simplify(ir::ceil_div(softmax.position.end, block))},
        rows_(graph::vars_of(maximum_.axes)) {}

  std::string fold() {
    Stage total{.kind = graph::StageKind::Reduce,
                .axes = concat(maximum_.axes, softmax_.extra),
                .inner = {visited_blocks()},
                .reducer = make_reducer()};
    total.terms.push_back(add_block_stage(maximum_, maximum_.terms[0], rows_, {}));
    weigh_by_block(total.terms[0]->buffer);
    for (const WeightedSum& sum : softmax_.sums) {
      total.terms.push_back(
          add_block_stage(graph_.stages[sum.stage], sum.term, sum.rows, sum.extra));
    }
    total.results = total.reducer.state;
    for (size_t i = 0; i < total.terms.size(); ++i) {
      const Stage& source = i == 0 ? maximum_ : graph_.stages[softmax_.sums[i - 1].stage];
      total.outputs.push_back(ir::make_buffer(graph_.fresh_name(source.name() + ".online"), type_,
                                              graph::ends_of(total.axes)));
    }
    read_back(total);
    std::string name = total.name();
    graph_.stages.push_back(graph::with_fresh_axes(std::move(total)));
    sort_stages(graph_);
    graph::remove_dead_stages(graph_);
    return name;
  }

 private:
  /// A loaded range may end long before the tensors do.
  [[nodiscard]] Axis visited_blocks() const {
    const Axis& along = maximum_.inner[0];
    if (!along.begin->has_load && !along.end->has_load) return blocks_;
    arith::Simplifier facts = graph_.simplifier(maximum_);
    return {blocks_.var, facts(ir::max(ir::floor_div(along.begin, block_), blocks_.begin)),
            facts(ir::min(ir::ceil_div(along.end, block_), blocks_.end))};
  }

  [[nodiscard]] Expr weight_of(const Expr& value, const Expr& maximum) const {
    return weight_against(exponential_, value, maximum);
  }

  [[nodiscard]] graph::Reducer make_reducer() const {
    graph::Reducer reducer = graph::make_reducer(graph::ReducerKind::Max, type_);
    reducer.kind = graph::ReducerKind::OnlineSoftmax;
    const Expr old_weight = weight_of(reducer.state[0], reducer.combine[0]);
    const Expr new_weight = weight_of(reducer.next[0], reducer.combine[0]);
    for (size_t i = 1; i <= softmax_.sums.size(); ++i) {
      reducer.state.push_back(ir::var(fmt::format("sum{}", i), type_));
      reducer.next.push_back(ir::var("more", type_));
      reducer.combine.push_back(reducer.state[i] * old_weight + reducer.next[i] * new_weight);
      reducer.identity.push_back(ir::constant(type_, 0));
    }
    return reducer;
  }

  /// Adds the reduction `whole` over one block, and returns its load for the total.
  Expr add_block_stage(const Stage& whole, const Expr& term, const Exprs& rows,
                       const std::vector<Axis>& extra) {
    const Axis& along = whole.inner[0];
    const Expr start = blocks_.var * block_;
    std::vector<Axis> axes{blocks_};
    for (size_t d = 0; d < rows.size(); ++d)
      axes.push_back({rows[d], ir::index(0), maximum_.axes[d].end});
    const Axis part{along.var, ir::max(along.begin - start, ir::index(0)),
                    ir::min(along.end - start, ir::index(block_))};
    Stage stage =
        graph::make_reduce(graph_.fresh_name(whole.name() + ".block"), concat(axes, extra), {part},
                           whole.reducer, ir::substitute(term, {{along.var, start + along.var}}));
    graph::simplify_stage(graph_, stage);
    const Exprs subscripts = concat(concat({blocks_.var}, rows_),
                                    extra.empty() ? Exprs{} : graph::vars_of(softmax_.extra));
    graph_.stages.push_back(std::move(stage));
    return ir::load(graph_.stages.back().outputs[0], subscripts);
  }

  void weigh_by_block(const ir::Buffer& block_maxima) {
    const Exprs subscripts =
        concat({ir::floor_div(softmax_.position.var, block_)}, softmax_.maximum_load->args);
    graph_.stages[softmax_.weights].results = {
        weight_of(softmax_.difference[0], ir::load(block_maxima, subscripts))};
  }

  /// Turns the original reductions into maps over `total`.
  void read_back(const Stage& total) {
    const Exprs first(softmax_.extra.size(), ir::index(0));
    const auto replace = [](Stage& stage, const Expr& state) {
      stage = {.outputs = stage.outputs,
               .axes = stage.axes,
               .results = ir::substitute(stage.results, {{stage.reducer.state[0], state}})};
    };
    replace(graph_.stages[softmax_.maximum], ir::load(total.outputs[0], concat(rows_, first)));
    for (size_t i = 0; i < softmax_.sums.size(); ++i) {
      const WeightedSum& sum = softmax_.sums[i];
      Stage& stage = graph_.stages[sum.stage];
      const Exprs at = concat(sum.rows, sum.extra.empty() ? first : graph::vars_of(sum.extra));
      // As written, a row that is all minus infinity gives NaN, and an empty one gives 0.
      const Expr value = ir::select(ir::eq(ir::load(total.outputs[0], at), ir::lowest(type_)),
                                    ir::real(type_, std::numeric_limits<double>::quiet_NaN()),
                                    ir::load(total.outputs[i + 1], at));
      replace(stage, ir::guard(ir::lt(stage.inner[0].begin, stage.inner[0].end),
                               ir::substitute(sum.scaled_state, {{stage.reducer.state[0], value}}),
                               ir::constant(type_, 0)));
      graph::simplify_stage(graph_, stage);
    }
  }

  Graph& graph_;
  const Softmax& softmax_;
  Stage maximum_;
  Expr exponential_;
  ir::Type type_;
  int64_t block_;
  Axis blocks_;
  Exprs rows_;
};

}  // namespace

bool can_fold_softmax(const Graph& graph, const Stage& maximum) {
  return match(graph, maximum).has_value();
}

std::string apply(Graph& graph, const OnlineSoftmax& softmax) {
  const auto found = match(graph, stage_named(graph, softmax.stage));
  if (!found || softmax.block <= 0 || softmax.block >= kMaxTileSize) {
    throw PlanError(fmt::format("'{}' is not the maximum of a softmax", softmax.stage));
  }
  return Folder(graph, *found, softmax.block).fold();
}

}  // namespace einforge::plan
