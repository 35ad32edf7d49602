#include "plan/gpu/chain.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_map>

#include "graph/analysis.h"
#include "plan/access.h"
#include "plan/rewrite.h"
#include "plan/softmax.h"

namespace einforge::plan::gpu {
namespace {

using graph::ReducerKind;
using graph::Stage;
using ir::Expr;
using ir::Exprs;
using ir::Op;

/// The first product's operands stay in shared memory with their whole depth.
constexpr int64_t kMostDepth = 256;

/// Puts the members' definitions in the place of their loads. Throws a PlanError where one is read
/// at another row or position than the root's.
class Resolver {
 public:
  Resolver(Chain& chain, const Stage& root, const std::vector<const Stage*>& members)
      : chain_(chain), scores_(*members.at(0)), rows_(root.axes) {
    for (const Stage* member : members) {
      for (const ir::Buffer& output : member->outputs) producers_[output] = member;
    }
    const Exprs columns = graph::vars_of(chain.second.columns.axes());
    std::erase_if(
        rows_, [&](const graph::Axis& axis) { return std::ranges::count(columns, axis.var) > 0; });
  }

  Exprs operator()(const Exprs& values) { return rewriter_(values); }

  [[nodiscard]] bool reads_members(const Exprs& values) const {
    return std::ranges::any_of(ir::collect(values, Op::Load),
                               [&](const Expr& load) { return producers_.contains(load->buffer); });
  }

  /// The first pass in which all the statistics in `values` are known.
  [[nodiscard]] int pass_after(const Exprs& values) const {
    int pass = 0;
    for (const Chain::Statistic& statistic : chain_.statistics) {
      const auto uses = [&](const Expr& value) {
        return ir::contains_any(value, statistic.values);
      };
      if (std::ranges::any_of(values, uses)) pass = std::max(pass, statistic.pass + 1);
    }
    return pass;
  }

 private:
  Expr resolve(const Expr& e) {
    const auto producer = e.op() == Op::Load ? producers_.find(e->buffer) : producers_.end();
    if (producer == producers_.end()) return e;
    const Stage& stage = *producer->second;
    const auto output = std::ranges::find(stage.outputs, e->buffer) - stage.outputs.begin();
    const ir::ExprMap point = ir::pair_up(graph::vars_of(stage.axes), e->args);
    if (stage.kind == graph::StageKind::Map && &stage != &scores_)
      return rewriter_(ir::substitute(stage.results[output], point));

    // Every row is computed, so the stage must have them all.
    for (size_t d = 0; d < e->args.size(); ++d) {
      const bool is_position = &stage == &scores_ && e[d] == chain_.position.var;
      const auto row = std::ranges::find(rows_, e[d], &graph::Axis::var);
      require(is_position || (row != rows_.end() && row->end == e->buffer->shape[d]),
              "it has other rows");
    }
    const auto [known, is_new] = subscripts_.emplace(&stage, e->args);
    require(known->second == e->args && may_reorder_inner(stage), "it is read at two places");
    if (&stage == &scores_) {
      if (is_new) add_scores(e, point);
      return chain_.score;
    }
    if (is_new) add_statistic(stage, point);
    return std::ranges::find(chain_.statistics, stage.name(), &Chain::Statistic::name)
        ->values[output];
  }

  void add_scores(const Expr& load, const ir::ExprMap& point) {
    const Expr& position = chain_.position.var;
    require(scores_.outputs.size() == 1 && std::ranges::count(load->args, position) == 1 &&
                !scores_.inner.empty() &&
                std::ranges::all_of(scores_.inner,
                                    [](const graph::Axis& axis) {
                                      return ir::as_int(axis.begin) && ir::as_int(axis.end);
                                    }),
            "the scores are no product");
    chain_.positions =
        load->buffer->shape[std::ranges::find(load->args, position) - load->args.begin()];
    const graph::Axis columns =
        chain_.is_ragged ? graph::Axis{position, ir::index(0), chain_.positions} : chain_.position;
    auto first = Product::of(chain_.second.rows, Run({columns}), Run(scores_.inner),
                             scores_.reducer, ir::substitute(scores_.terms, point));
    if (!first) throw PlanError("the scores are no product");
    chain_.first = *std::move(first);
    chain_.first_result = ir::substitute(scores_.results[0], point);
    chain_.score = ir::load(ir::make_buffer("score", load.type(), {chain_.positions}), {position});
  }

  void add_statistic(const Stage& stage, ir::ExprMap point) {
    require(stage.inner.size() == 1, "it has several inner axes");
    const graph::Axis& along = stage.inner[0];
    arith::Simplifier facts;
    require(facts(ir::substitute({along.begin, along.end}, point)) ==
                facts(Exprs{chain_.position.begin, chain_.position.end}),
            "it has another range");
    point[along.var] = chain_.position.var;
    Chain::Statistic statistic{stage.name(), stage.reducer,
                               rewriter_(ir::substitute(stage.terms, point)),
                               rewriter_(ir::substitute(stage.results, point))};
    for (const Expr& result : statistic.results)
      statistic.values.push_back(ir::var(stage.name(), result.type()));
    statistic.pass = std::max(pass_after(statistic.terms), pass_after(statistic.results) - 1);
    chain_.statistics.push_back(std::move(statistic));
  }

  Chain& chain_;
  const Stage& scores_;
  std::vector<graph::Axis> rows_;  ///< With those of the batch.
  std::unordered_map<ir::Buffer, const Stage*> producers_;
  std::unordered_map<const Stage*, Exprs> subscripts_;
  ir::Rewriter rewriter_{[this](const Expr& e) { return resolve(e); }};
};

/// The exp((f - m) * c) in `value`, or null.
Expr find_weight(const Expr& value, const Chain::Statistic& maximum) {
  if (maximum.reducer.kind != ReducerKind::Max || maximum.results != maximum.reducer.state ||
      maximum.terms[0].type().is_half())
    return {};
  for (const Expr& e : ir::collect({value}, Op::Math)) {
    if (e->math_fn() == ir::MathFn::Exp &&
        without_positive_scale(e[0]) == maximum.terms[0] - maximum.values[0])
      return e;
  }
  return {};
}

/// Takes one pass if the sums can be rescaled whenever the maximum grows.
void fold_online(Chain& chain) {
  if (chain.statistics.empty() || !chain.second.is_dot()) return;
  const Chain::Statistic& maximum = chain.statistics[0];
  const Expr weight = find_weight(chain.left, maximum);
  if (!weight) return;
  Exprs all_values;
  for (const Chain::Statistic& statistic : chain.statistics)
    all_values.insert(all_values.end(), statistic.values.begin(), statistic.values.end());
  const auto fold = [&](const graph::Reducer& reducer, Expr& term, Exprs& results) {
    const Expr& state = reducer.state[0];
    if (reducer.kind != ReducerKind::Sum || state.type() != weight.type()) return false;
    // As written, a row that is all minus infinity gives NaN, and an empty one gives 0.
    Expr total =
        ir::select(ir::eq(maximum.values[0], ir::lowest(state.type())),
                   ir::real(state.type(), std::numeric_limits<double>::quiet_NaN()), state);
    int weights = 0;
    term = hoist_factors(term, chain.position.var, weight, total, weights);
    results =
        ir::substitute(results, {{state, ir::guard(ir::lt(chain.position.begin, chain.position.end),
                                                   total, ir::constant(state.type(), 0))}});
    return weights == 1 &&
           !ir::contains_any(ir::substitute(term, {{weight, ir::var("weight", weight.type())}}),
                             all_values);
  };
  Chain folded = chain;
  for (size_t i = 1; i < folded.statistics.size(); ++i) {
    Chain::Statistic& sum = folded.statistics[i];
    sum.pass = 0;
    if (!fold(sum.reducer, sum.terms[0], sum.results)) return;
  }
  if (!fold(folded.second.reducer, folded.left, folded.results)) return;
  folded.second_pass = 0;
  folded.weight = weight;
  chain = std::move(folded);
}

/// A ragged chain reads whole tiles of the right operand, and leaves out what a row lacks later.
void read_whole_tiles(const graph::Graph& graph, const Stage& root, Chain& chain) {
  arith::Simplifier facts = graph.simplifier({});
  for (const graph::Axis& axis : root.axes) facts.bind(axis.var, axis.begin, axis.end);
  facts.bind(chain.position.var, ir::index(0), chain.positions);
  Expr& right = chain.second.operands[1].value;
  require(!right->has_check, "a check could fail outside the range");
  const Expr safe = facts(within_bounds(right));
  chain.second.terms = ir::substitute(chain.second.terms, {{right, safe}});
  right = safe;
  chain.second.depth = chain.first.columns;
}

}  // namespace

std::optional<Chain> Chain::of(const graph::Graph& graph, const Stage& root,
                               const ProductAxes& axes, const std::vector<const Stage*>& members) {
  std::optional<Product> second = axes.product(root);
  if (!second || root.inner.size() != 1 || second->operands.size() != 2 ||
      !second->operands[0].of_rows || second->operands[1].of_rows)
    return std::nullopt;
  Chain chain{.position = root.inner[0],
              .is_ragged = !axes.has_even_depth(root),
              .second = *std::move(second)};
  try {
    Resolver resolve(chain, root, members);
    const Exprs bounds{chain.position.begin, chain.position.end};
    require(
        !resolve.reads_members({chain.second.operands[1].value, bounds[0], bounds[1]}) &&
            !ir::contains_any(bounds[1] + bounds[0], graph::vars_of(chain.second.columns.axes())),
        "it reads the scores elsewhere");
    chain.left = resolve({chain.second.operands[0].value})[0];
    require(chain.score && !resolve.reads_members(members[0]->exprs()),
            "it does not read the scores");
    chain.second_pass = resolve.pass_after({chain.left});
    chain.results = resolve(root.results);
    // A read under a guard would let the range pass the scores' ends.
    require(
        graph.simplifier(root).proves(ir::logical_and(ir::le(ir::index(0), chain.position.var),
                                                      ir::lt(chain.position.var, chain.positions))),
        "its range may pass the scores");
    if (chain.is_ragged) read_whole_tiles(graph, root, chain);
  } catch (const PlanError&) {
    return std::nullopt;
  }
  fold_online(chain);
  return chain;
}

std::optional<Tiling> Chain::first_tiling(const Tiling& second_tiling) const {
  const int64_t depth = first.depth.count()->integer;
  const ir::MatrixInstruction* instruction = second_tiling.instruction;
  const int64_t across = second_tiling.columns / second_tiling.part_columns;
  if (depth > kMostDepth || second_tiling.buffers != 1 || second_tiling.depth % across != 0)
    return std::nullopt;
  if (instruction != nullptr && (across != 1 || instruction->is_grouped ||
                                 !first.suits(*instruction) || !second.suits(*instruction)))
    return std::nullopt;
  const int64_t least = instruction != nullptr ? instruction->k : 1;
  return Tiling{second_tiling.rows,
                second_tiling.depth,
                static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(depth, least))),
                second_tiling.part_rows,
                second_tiling.depth / across,
                1,
                instruction};
}

}  // namespace einforge::plan::gpu
