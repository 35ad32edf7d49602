#include "graph/transposition.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/traverse.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

bool is_plain_load(const Expr& e) {
  if (e.op() == Op::Cast) return is_plain_load(e[0]);
  return e.op() == Op::Load &&
         std::ranges::none_of(e->args, [](const Expr& subscript) { return subscript->has_load; });
}

Expr inside(const Axis& axis) {
  return ir::logical_and(ir::le(axis.begin, axis.var), ir::lt(axis.var, axis.end));
}

/// Solves the subscripts for some of the axes, a dimension at a time. The others are summed over.
class Solver {
 public:
  Solver(const Graph& graph, const Partial& partial)
      : graph_(graph),
        elements_(axes_over(partial.load->buffer)),
        subscripts_(partial.load->args),
        condition_(partial.condition),
        value_(partial.value) {}

  bool run(const std::vector<Axis>& axes) {
    if (!make_rectangular(axes)) return false;
    split_divided_axes();
    // The element's own subscripts are simpler than what solving would make of them.
    ir::ExprMap own;
    for (size_t d = 0; d < subscripts_.size(); ++d) {
      if (subscripts_[d].op() != Op::Const && subscripts_[d].op() != Op::Var)
        own.emplace(subscripts_[d], elements_[d].var);
    }
    value_ = ir::substitute(value_, own);
    condition_ = ir::substitute(condition_, own);
    for (size_t d = 0; d < subscripts_.size(); ++d) {
      if (!solve(d)) return false;
    }
    return true;
  }

  [[nodiscard]] Stage finish(std::string name) const {
    arith::Simplifier facts = known();
    const Expr zero = ir::real(value_.type(), 0);
    Expr term = value_;
    std::vector<Range> outer = ranges_;
    const Expr condition = facts(condition_);
    if (ir::is_const(condition, 1) && !free_.empty() && term.op() == Op::Mul &&
        is_plain_load(term[0]) && is_plain_load(term[1])) {
      // As padding, a range leaves a product that is tiled like any convolution.
      Exprs factors = term->args;
      std::erase_if(outer, [&](const Range& range) {
        return range.guards_factor[0] || range.guards_factor[1];
      });
      for (size_t side = 0; side < 2; ++side) {
        Expr holds = ir::boolean(true);
        for (const Range& range : ranges_) {
          if (range.guards_factor.at(side)) holds = ir::logical_and(holds, range.holds);
        }
        factors[side] = ir::guard(facts(holds), factors[side], zero);
      }
      term = factors[0] * factors[1];
    }
    Expr holds = ir::boolean(true);
    for (const Range& range : outer) holds = and_then(holds, facts(range.holds));
    term = facts(ir::guard(and_then(holds, condition), term, zero));
    if (free_.empty()) return make_map(std::move(name), elements_, term);
    return make_reduce(std::move(name), elements_, free_,
                       make_reducer(ReducerKind::Sum, term.type()), term);
  }

 private:
  /// What must hold for the solution to be a point of the stage.
  struct Range {
    Expr holds;
    std::array<bool, 2> guards_factor{};  ///< Of a product: whether each side used the axis.
  };

  [[nodiscard]] arith::Simplifier known() const {
    return graph_.simplifier({.axes = elements_, .inner = free_});
  }

  [[nodiscard]] int64_t extent(const Axis& axis) const {
    return graph_.sample(axis.end - axis.begin);
  }

  bool make_rectangular(const std::vector<Axis>& axes) {
    const Stage whole{.inner = axes};
    const arith::Box box = whole_box(whole);
    Expr holds = ir::boolean(true);
    for (const Axis& axis : axes) {
      if (is_rectangular(whole, axis)) {
        free_.push_back(axis);
        continue;
      }
      const arith::Range& range = box.at(axis.var);
      if (axis.begin->has_load || axis.end->has_load || !range.is_bounded()) return false;
      free_.push_back({axis.var, arith::simplify(range.first), arith::simplify(range.last + 1)});
      holds = ir::logical_and(holds, inside(axis));
    }
    condition_ = and_then(holds, condition_);
    return true;
  }

  /// For P // c and P % c, P becomes two axes, and each of those is one of them.
  void split_divided_axes() {
    for (const Op op : {Op::FloorDiv, Op::FloorMod}) {
      for (const Expr& division : ir::collect(subscripts_, op)) {
        const auto axis = std::ranges::find(free_, division[0], &Axis::var);
        const int64_t divisor = ir::as_int(division[1]).value_or(0);
        if (axis == free_.end() || divisor < 2 || !ir::is_const(axis->begin, 0)) continue;
        const Axis whole = *axis;
        const Axis low{ir::var(whole.var->name + ".low"), whole.begin, division[1]};
        *axis = {ir::var(whole.var->name + ".high"), whole.begin, ir::ceil_div(whole.end, divisor)};
        const Expr joined = axis->var * divisor + low.var;
        free_.insert(axis + 1, low);
        ranges_.push_back({ir::lt(whole.var, whole.end)});
        replace(whole.var, joined, joined);
        subscripts_ = known()(subscripts_);
      }
    }
  }

  /// `affine` is `by` in a form whose terms cancel.
  void replace(const Expr& var, const Expr& by, const Expr& affine) {
    value_ = ir::substitute(value_, {{var, by}});
    condition_ = ir::substitute(condition_, {{var, affine}});
    subscripts_ = ir::substitute(subscripts_, {{var, by}});
    for (Range& range : ranges_) range.holds = ir::substitute(range.holds, {{var, by}});
  }

  void eliminate(Axis axis, const Expr& by, const Expr& affine, const Expr& also) {
    Range& range = ranges_.emplace_back(Range{ir::logical_and(inside(axis), also)});
    for (size_t side = 0; side < 2 && value_.op() == Op::Mul; ++side) {
      range.guards_factor.at(side) = ir::contains(value_[side], axis.var);
    }
    std::erase_if(free_, [&](const Axis& other) { return other.var == axis.var; });
    replace(axis.var, by, affine);
  }

  bool solve(size_t d) {
    const Expr& element = elements_[d].var;
    const Expr subscript = subscripts_[d];
    if (!ir::contains_any(subscript, vars_of(free_))) {
      ranges_.push_back({ir::eq(element, subscript)});
      return true;
    }
    const arith::Affine form = arith::Affine::of(subscript);
    std::vector<Axis> linear;
    for (const Axis& axis : free_) {
      if (form.scale_of(axis.var) != 0 && !ir::contains(form.without(axis.var).expr(), axis.var))
        linear.push_back(axis);
    }
    if (linear.empty() || subscript->has_load) return false;
    std::ranges::stable_sort(linear, std::greater{}, [&](const Axis& a) { return extent(a); });
    for (const Axis& window : linear) {
      for (const Axis& tap : linear) {
        const int64_t stride = form.scale_of(window.var);
        if (stride > 1 && form.scale_of(tap.var) == 1 && ir::is_const(tap.begin, 0) &&
            extent(tap) <= stride * extent(window)) {
          solve_window(element - form.without(window.var).without(tap.var).expr(), window, stride,
                       tap);
          return true;
        }
      }
    }
    const Axis& axis = linear.front();
    const int64_t scale = form.scale_of(axis.var);
    const Expr rest = (element - form.without(axis.var).expr()) * (scale > 0 ? 1 : -1);
    const Expr solution = arith::simplify(ir::floor_div(rest, std::abs(scale)));
    eliminate(axis, solution, solution, ir::eq(ir::floor_mod(rest, std::abs(scale)), ir::index(0)));
    return true;
  }

  /// window * stride + tap = place. Only every stride-th tap can reach it.
  void solve_window(const Expr& place, const Axis& window, int64_t stride, const Axis& tap) {
    const Axis turn{ir::var(tap.var->name + ".turn"), tap.begin, ir::ceil_div(tap.end, stride)};
    const Expr which = ir::floor_div(place, stride) - turn.var;
    free_.insert(std::ranges::find(free_, tap.var, &Axis::var), turn);
    eliminate(tap, ir::floor_mod(place, stride) + turn.var * stride, place - which * stride,
              ir::boolean(true));
    eliminate(window, which, which, ir::boolean(true));
  }

  const Graph& graph_;
  std::vector<Axis> elements_;
  std::vector<Axis> free_;
  Exprs subscripts_;
  std::vector<Range> ranges_;
  Expr condition_, value_;
};

}  // namespace

std::optional<Stage> gather_partial(const Graph& graph, std::string name,
                                    const std::vector<Axis>& axes, const Partial& partial) {
  Solver solver(graph, partial);
  if (!solver.run(axes)) return std::nullopt;
  return solver.finish(std::move(name));
}

}  // namespace einforge::graph
