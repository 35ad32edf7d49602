#include "graph/contraction_order.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>
#include <limits>
#include <string>
#include <unordered_set>
#include <utility>

#include "ir/traverse.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// Bit i stands for a stage's axis i, or for factor i.
using Set = uint64_t;

constexpr size_t kMostFactors = 64;
/// Up to this many factors every order is tried; beyond it, the choice is greedy.
constexpr size_t kMostSearched = 9;
/// Storing an element and reading it again, in multiply-adds.
constexpr double kStoreCost = 4;
constexpr double kLeastWork = 4096;
constexpr double kLeastGain = 1.5;
/// An intermediate may always have this many elements, or twice the largest tensor's.
constexpr double kModestSize = 1 << 22;
constexpr double kNever = std::numeric_limits<double>::infinity();

constexpr Set bit(size_t position) { return Set{1} << position; }

/// Chooses the tree of pairwise products. A node sums over the axes that nothing outside it needs.
class Order {
 public:
  struct Node {
    Set factors = 0;
    Set axes = 0;  ///< What is left after its sums.
    double cost = 0;
    int left = -1, right = -1;
  };

  Order(std::vector<double> extents, std::vector<Set> factor_axes, Set kept, double size_limit)
      : extents_(std::move(extents)),
        factor_axes_(std::move(factor_axes)),
        kept_(kept),
        size_limit_(size_limit) {
    for (size_t i = 0; i < factor_axes_.size(); ++i) {
      Node leaf{bit(i), needed(bit(i))};
      if (leaf.axes == factor_axes_[i] || size(leaf.axes) > size_limit_) {
        leaf.axes = factor_axes_[i];
      } else {
        leaf.cost = size(factor_axes_[i]) + (kStoreCost * size(leaf.axes));
      }
      nodes_.push_back(leaf);
    }
    root_ = factor_axes_.size() <= kMostSearched ? search() : choose_greedily();
  }

  [[nodiscard]] const Node& root() const { return nodes_[root_]; }
  [[nodiscard]] const Node& node(int position) const { return nodes_[position]; }

  [[nodiscard]] double size(Set axes) const {
    double product = 1;
    for (; axes != 0; axes &= axes - 1) product *= extents_[std::countr_zero(axes)];
    return product;
  }

 private:
  [[nodiscard]] Set needed(Set factors) const {
    Set inside = 0;
    Set outside = kept_;
    for (size_t i = 0; i < factor_axes_.size(); ++i) {
      ((factors & bit(i)) != 0 ? inside : outside) |= factor_axes_[i];
    }
    return inside & outside;
  }

  /// `axes` is needed() of the two together.
  [[nodiscard]] Node join(int left, int right, Set axes) const {
    const Node& a = nodes_[left];
    const Node& b = nodes_[right];
    const Set loops = a.axes | b.axes;
    Node node{a.factors | b.factors, loops, a.cost + b.cost + size(loops), left, right};
    const bool is_root = std::cmp_equal(std::popcount(node.factors), factor_axes_.size());
    if (!is_root && axes != loops && size(axes) <= size_limit_) {
      node.axes = axes;
      node.cost += kStoreCost * size(axes);
    }
    return node;
  }

  int add(const Node& node) {
    nodes_.push_back(node);
    return static_cast<int>(nodes_.size()) - 1;
  }

  int search() {
    std::vector<int> best(bit(factor_axes_.size()));
    for (Set factors = 1; factors < best.size(); ++factors) {
      if (std::has_single_bit(factors)) {
        best[factors] = std::countr_zero(factors);
        continue;
      }
      const Set axes = needed(factors);
      Node cheapest{.cost = kNever};
      const Set others = factors & (factors - 1);
      for (Set right = others; right != 0; right = (right - 1) & others) {
        const Node node = join(best[factors ^ right], best[right], axes);
        if (node.cost < cheapest.cost) cheapest = node;
      }
      best[factors] = add(cheapest);
    }
    return best.back();
  }

  /// Joins the pair that shrinks the most, and one that shares an axis before one that does not.
  int choose_greedily() {
    std::vector<int> open;
    for (size_t i = 0; i < factor_axes_.size(); ++i) open.push_back(static_cast<int>(i));
    while (open.size() > 1) {
      std::pair best_score{true, kNever};
      Node best;
      for (size_t i = 0; i < open.size(); ++i) {
        for (size_t j = i + 1; j < open.size(); ++j) {
          const Node& a = nodes_[open[i]];
          const Node& b = nodes_[open[j]];
          const Node node = join(open[i], open[j], needed(a.factors | b.factors));
          const std::pair score{(a.axes & b.axes) == 0,
                                size(node.axes) - size(a.axes) - size(b.axes)};
          if (score < best_score) {
            best_score = score;
            best = node;
          }
        }
      }
      std::erase(open, best.right);
      std::ranges::replace(open, best.left, add(best));
    }
    return open.front();
  }

  std::vector<double> extents_;
  std::vector<Set> factor_axes_;
  Set kept_;
  double size_limit_;
  std::vector<Node> nodes_;
  int root_ = 0;
};

/// False if there are too many.
bool collect_factors(const Expr& e, Exprs& factors) {
  if (e.op() == Op::Mul) return collect_factors(e[0], factors) && collect_factors(e[1], factors);
  factors.push_back(e);
  return factors.size() <= kMostFactors;
}

class Splitter {
 public:
  /// `names` are the tensors' names, and gets the new ones.
  Splitter(const Graph& graph, const Stage& stage, std::unordered_set<std::string>& names)
      : graph_(graph), stage_(stage), axes_(stage.all_axes()), names_(names) {}

  /// The stages that replace this one, or none.
  std::vector<Stage> run() {
    if (!find_extents() || !find_factors()) return {};
    Set kept = 0;
    for (size_t i = 0; i < stage_.axes.size(); ++i) kept |= bit(i);
    Set used = 0;
    for (const Set axes : factor_axes_) used |= axes;
    const Order order(extents_, factor_axes_, kept, size_limit());
    const double work = order.size(used) * static_cast<double>(factors_.size() - 1);
    if (work < kLeastWork || work < kLeastGain * order.root().cost || !are_factors_safe_alone()) {
      return {};
    }
    Expr term = emit(order, order.root());
    if (stages_.empty()) return {};
    for (const Expr& scalar : scalars_) term = term * scalar;
    finish(term, used & ~order.root().axes);
    return std::move(stages_);
  }

 private:
  [[nodiscard]] bool is_of_sizes(const Expr& e) const {
    return !e->has_load && !ir::contains_any(e, vars_of(axes_));
  }

  bool find_extents() {
    if (axes_.size() > std::numeric_limits<Set>::digits) return false;
    double points = 1;
    for (const Axis& axis : axes_) {
      if (!ir::is_const(axis.begin, 0) || !is_of_sizes(axis.end)) return false;
      extents_.push_back(static_cast<double>(graph_.sample(axis.end)));
      points *= extents_.back();
      if (extents_.back() <= 0) return false;
    }
    return points < kNever;
  }

  bool find_factors() {
    Exprs all;
    if (!collect_factors(stage_.terms.front(), all)) return false;
    for (const Expr& factor : all) {
      Set axes = 0;
      for (size_t i = 0; i < axes_.size(); ++i) {
        if (ir::contains(factor, axes_[i].var)) axes |= bit(i);
      }
      (axes == 0 ? scalars_ : factors_).push_back(factor);
      if (axes != 0) factor_axes_.push_back(axes);
    }
    return factors_.size() > 1;
  }

  [[nodiscard]] double size_limit() const {
    double largest = 0;
    const auto consider = [&](const ir::Buffer& buffer) {
      largest = std::max(largest, static_cast<double>(graph_.sample(ir::element_count(buffer))));
    };
    consider(stage_.outputs.front());
    for (const Expr& load : stage_.loads()) consider(load->buffer);
    return std::max(kModestSize, 2 * largest);
  }

  /// When an axis is empty the stage reads nothing, and its accesses were proved only for the other
  /// case. A partial sum without that axis would still run.
  [[nodiscard]] bool are_factors_safe_alone() const {
    const auto is_fixed = [](const Axis& axis) { return axis.end.op() == Op::Const; };
    if (std::ranges::all_of(axes_, is_fixed)) return true;
    arith::Simplifier facts = graph_.simplifier(stage_);
    for (const Expr& load : ir::collect(stage_.terms, Op::Load)) {
      for (size_t dim = 0; dim < load->args.size(); ++dim) {
        if (load->has_check || !facts.proves(ir::le(ir::index(0), load[dim])) ||
            !facts.proves(ir::lt(load[dim], load->buffer->shape[dim]))) {
          return false;
        }
      }
    }
    // The extents of partial sums become dimensions.
    return std::ranges::all_of(
        stage_.inner, [&](const Axis& axis) { return facts.proves(ir::le(axis.begin, axis.end)); });
  }

  [[nodiscard]] std::vector<Axis> axes_in(Set set) const {
    std::vector<Axis> chosen;
    for (; set != 0; set &= set - 1) chosen.push_back(axes_[std::countr_zero(set)]);
    return chosen;
  }

  /// The node's value, as an expression of its axes.
  Expr emit(const Order& order, const Order::Node& node) {
    Expr product;
    Set loops = 0;
    if (node.left < 0) {
      product = factors_[std::countr_zero(node.factors)];
      loops = factor_axes_[std::countr_zero(node.factors)];
    } else {
      product = emit(order, order.node(node.left));
      product = product * emit(order, order.node(node.right));
      loops = order.node(node.left).axes | order.node(node.right).axes;
    }
    if (loops == node.axes) return product;
    std::string name;
    do {
      name = stage_.name() + ".partial" + std::to_string(++partials_);
    } while (!names_.insert(name).second);
    const std::vector<Axis> axes = axes_in(node.axes);
    stages_.push_back(make_reduce(name, axes, axes_in(loops & ~node.axes),
                                  make_reducer(ReducerKind::Sum, product.type()), product));
    return ir::load(stages_.back().outputs.front(), vars_of(axes));
  }

  /// Adds the last stage, which no longer loops over the axes in `summed`.
  void finish(const Expr& term, Set summed) {
    Stage last = stage_;
    Expr any_terms = ir::boolean(true);
    for (const Axis& axis : axes_in(summed)) {
      std::erase_if(last.inner, [&](const Axis& inner) { return inner.var == axis.var; });
      any_terms = ir::logical_and(any_terms, ir::lt(axis.begin, axis.end));
    }
    // An empty sum is 0 even beside an infinite factor.
    const Expr& state = last.reducer.state.front();
    const Expr sum =
        ir::select(any_terms, last.inner.empty() ? term : state, last.reducer.identity.front());
    last.results = ir::substitute(last.results, {{state, sum}});
    last.terms = {term};
    if (last.inner.empty())
      last = {.outputs = last.outputs, .axes = last.axes, .results = last.results};
    stages_.push_back(std::move(last));
  }

  const Graph& graph_;
  const Stage& stage_;
  std::vector<Axis> axes_;
  std::unordered_set<std::string>& names_;
  std::vector<double> extents_;
  Exprs factors_;
  std::vector<Set> factor_axes_;
  Exprs scalars_;
  std::vector<Stage> stages_;
  int partials_ = 0;
};

}  // namespace

void order_contractions(Graph& graph) {
  std::unordered_set<std::string> names;
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.constants}) {
    for (const Port& port : *ports) names.insert(port.buffer->name);
  }
  for (const Stage& stage : graph.stages) {
    for (const ir::Buffer& output : stage.outputs) names.insert(output->name);
  }
  std::vector<Stage> stages;
  for (Stage& stage : graph.stages) {
    std::vector<Stage> parts;
    if (stage.kind == StageKind::Reduce && stage.reducer.kind == ReducerKind::Sum &&
        stage.terms.size() == 1) {
      parts = Splitter(graph, stage, names).run();
    }
    if (parts.empty()) parts.push_back(std::move(stage));
    std::ranges::move(parts, std::back_inserter(stages));
  }
  graph.stages = std::move(stages);
}

}  // namespace einforge::graph
