#include <algorithm>

#include "graph/analysis.h"
#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/rewrite.h"

namespace einforge::plan {
namespace {

using graph::Axis;
using graph::Stage;
using ir::Expr;

/// A dimension of the packed tensor, and the subscript by which the reduction reads it.
struct Dimension {
  Axis axis;
  Expr subscript;
  bool is_inner = false;
  bool is_window = false;
};

class Packer {
 public:
  Packer(const graph::Graph& graph, const Stage& stage, Expr operand)
      : graph_(graph), facts_(graph.simplifier({})), value_(std::move(operand)) {
    const arith::Box box = graph::whole_box(stage);
    const std::vector<Axis> axes = stage.all_axes();
    for (size_t i = 0; i < axes.size(); ++i) {
      const Axis& axis = axes[i];
      const arith::Range& range = box.at(axis.var);
      may_overreach_ |= !graph::is_rectangular(stage, axis);
      if (!ir::contains(value_, axis.var)) {
        may_overreach_ |= !facts_.proves(ir::lt(axis.begin, axis.end));
        continue;
      }
      value_ = ir::substitute(value_, {{axis.var, axis.var + range.first}});
      // An outer axis keeps its very extent, by which tiles are seen to follow it.
      const bool is_inner = i >= stage.axes.size();
      const Expr extent = is_inner ? facts_(ir::max(range.extent(), ir::index(0))) : axis.end;
      dims_.push_back({{axis.var, ir::index(0), extent}, axis.var - range.first, is_inner});
    }
  }

  /// Where two axes only appear as one sum, as a convolution's position and tap do, that sum
  /// becomes the dimension, and no element is copied twice.
  void merge_windows(const Expr& except) {
    for (size_t tap = dims_.size(); tap-- > 0;) {
      for (size_t position = 0; dims_[tap].is_inner && position < tap; ++position) {
        const Dimension& dim = dims_[position];
        if (dim.is_inner || dim.is_window || dim.axis.var == except) continue;
        if (merge_window(dims_[position], dims_[tap])) {
          dims_.erase(dims_.begin() + static_cast<ptrdiff_t>(tap));
          break;
        }
      }
    }
  }

  void cut_panels(const Expr& var, int64_t width) {
    const auto cut = std::ranges::find_if(dims_, [&](const auto& d) { return d.axis.var == var; });
    require(cut != dims_.end() && !cut->is_inner, "a packed operand lacks its panel axis");
    const Dimension whole = *cut;
    dims_.erase(cut);
    const Expr panel = ir::var(var->name + ".panel");
    const Expr position = panel * width + var;
    value_ = ir::guard(ir::lt(position, whole.axis.end), ir::substitute(value_, {{var, position}}),
                       ir::constant(value_.type(), 0));
    dims_.insert(std::ranges::find_if(dims_, &Dimension::is_inner),
                 {{panel, ir::index(0), facts_(ir::ceil_div(whole.axis.end, width))},
                  ir::floor_div(var, width)});
    dims_.push_back({{var, ir::index(0), ir::index(width)}, ir::floor_mod(var, width)});
  }

  /// Keeps the source's layout, so that the copy is a stream.
  void order_as_source() {
    std::ranges::stable_sort(dims_, std::greater{}, [&](const Dimension& dim) {
      return widest_stride(graph_, {value_}, dim.axis.var);
    });
  }

  /// The new stage, and the load that replaces the operand.
  [[nodiscard]] std::pair<Stage, Expr> finish(const std::string& name) const {
    std::vector<Axis> axes;
    ir::Exprs subscripts;
    for (const Dimension& dim : dims_) {
      axes.push_back(dim.axis);
      subscripts.push_back(arith::simplify(dim.subscript));
    }
    Stage stage = graph::make_map(name, axes, may_overreach_ ? within_bounds(value_) : value_);
    Expr load = ir::load(stage.outputs[0], std::move(subscripts));
    return {std::move(stage), std::move(load)};
  }

 private:
  bool merge_window(Dimension& position, const Dimension& tap) {
    for (const Expr& load : ir::collect({value_}, ir::Op::Load)) {
      for (const Expr& subscript : load->args) {
        const int64_t step = arith::stride_along(subscript, position.axis.var).value_or(0);
        const int64_t dilation = arith::stride_along(subscript, tap.axis.var).value_or(0);
        if (step > 0 && dilation != 0) return merge_window(position, step, tap, dilation);
      }
    }
    return false;
  }

  bool merge_window(Dimension& position, int64_t step, const Dimension& tap, int64_t dilation) {
    const Expr& p = position.axis.var;
    const Expr& t = tap.axis.var;
    const Expr sum = ir::var(p->name + ".window");
    const Expr reach = (tap.axis.end - 1) * std::abs(dilation);
    const Expr start = dilation < 0 ? reach : ir::index(0);
    // The sum must leave no gaps: the operand may be undefined there.
    ir::ExprMap solved;
    if (std::abs(dilation) == 1 && facts_.proves(ir::le(ir::index(step), tap.axis.end))) {
      solved = {{t, (sum - start - p * step) * dilation}};
    } else if (step == 1 &&
               facts_.proves(ir::le(ir::index(std::abs(dilation)), position.axis.end))) {
      solved = {{p, sum - start - t * dilation}};
    } else {
      return false;
    }
    const Expr merged = arith::simplify(ir::substitute(value_, std::move(solved)));
    if (ir::contains_any(merged, {p, t})) return false;
    may_overreach_ |=
        !facts_.proves(ir::lt(ir::index(0), ir::min(position.axis.end, tap.axis.end)));
    value_ = merged;
    const Expr extent = facts_(ir::max((position.axis.end - 1) * step + reach + 1, ir::index(0)));
    position = {{sum, ir::index(0), extent},
                position.subscript * step + tap.subscript * dilation + start,
                false,
                true};
    return true;
  }

  const graph::Graph& graph_;
  arith::Simplifier facts_;
  Expr value_;
  std::vector<Dimension> dims_;
  bool may_overreach_ = false;
};

}  // namespace

Expr within_bounds(const Expr& value) {
  return ir::Rewriter([](const Expr& e) {
    if (e.op() != ir::Op::Load) return e;
    Expr inside = ir::boolean(true);
    for (size_t d = 0; d < e->args.size(); ++d) {
      if (e[d]->has_check) continue;
      inside = ir::logical_and(
          inside, ir::logical_and(ir::le(ir::index(0), e[d]), ir::lt(e[d], e->buffer->shape[d])));
    }
    return ir::guard(inside, e, ir::constant(e.type(), 0));
  })(value);
}

ir::Exprs operands_of(const Stage& stage) {
  if (stage.kind != graph::StageKind::Reduce) return {};
  const arith::Box box = graph::whole_box(stage);
  ir::Exprs unbounded;
  bool is_ragged = false;
  for (const Axis& axis : stage.inner) {
    if (!box.at(axis.var).is_bounded()) unbounded.push_back(axis.var);
    is_ragged |= !graph::is_rectangular(stage, axis);
  }
  ir::Exprs operands;
  visit_unguarded_values(stage.terms, [&](const Expr& e) {
    // A check must not fail at a point that the reduction leaves out.
    if (!ir::contains_any(e, unbounded) && !(is_ragged && e->has_check)) operands.push_back(e);
    return true;
  });
  return operands;
}

std::string apply(graph::Graph& graph, const Pack& pack) {
  constexpr int64_t kMaxPanelWidth = 4096;
  Stage& stage = stage_named(graph, pack.stage);
  const ir::Exprs operands = operands_of(stage);
  const bool has_panels = pack.panel_axis >= 0;
  require(pack.operand >= 0 && pack.operand < std::ssize(operands) &&
              pack.panel_axis < std::ssize(stage.axes) &&
              (!has_panels || (pack.panel_width > 0 && pack.panel_width <= kMaxPanelWidth)),
          "'{}' has no such operand to pack", pack.stage);
  const Expr& operand = operands[pack.operand];
  const Expr panel_var = has_panels ? stage.axes[pack.panel_axis].var : Expr();

  Packer packer(graph, stage, operand);
  packer.merge_windows(panel_var);
  if (has_panels) {
    packer.cut_panels(panel_var, pack.panel_width);
  } else {
    packer.order_as_source();
  }
  const std::string source = ir::collect({operand}, ir::Op::Load).front()->buffer->name;
  auto [packed, load] = packer.finish(graph.fresh_name(source + ".packed"));
  stage.terms = ir::substitute(stage.terms, {{operand, load}});
  std::string name = packed.name();
  insert_before(graph, pack.stage, std::move(packed));
  return name;
}

}  // namespace einforge::plan
