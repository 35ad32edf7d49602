#include "graph/analysis.h"

#include <algorithm>

#include "graph/externs.h"
#include "ir/traverse.h"
#include "support/limits.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Op;

int math_cost(ir::MathFn fn) {
  using enum ir::MathFn;
  switch (fn) {
    case Sqrt:
    case Rsqrt: return 10;
    case Exp: return 12;
    case Log:
    case Tanh:
    case Erf: return 20;
    case Sin:
    case Cos:
    case Tan:
    case Erfc: return 30;
    case Pow: return 50;
    default: return 1;
  }
}

/// For a range that data decides: one that starts at a fixed place is probably most of a dimension.
int64_t guess_extent(const Graph& graph, const Stage& stage, const Axis& axis) {
  constexpr int64_t kTypicalRow = 32;
  for (const Expr& load : axis.begin->has_load ? ir::Exprs{} : stage.loads()) {
    const auto subscript = std::ranges::find(load->args, axis.var);
    if (subscript != load->args.end())
      return graph.sample(load->buffer->shape[subscript - load->args.begin()]);
  }
  return kTypicalRow;
}

/// The proofs of `stage`'s subscripts assume that it has points, but a tile loads an end before it
/// knows that. Whatever is out of range then gives 0.
Expr safe_when_empty(const Stage& stage, const Expr& end) {
  const auto has_points = [](const Axis& axis) { return ir::as_int(axis.end).value_or(0) > 0; };
  if (std::ranges::all_of(stage.axes, has_points)) return end;
  return ir::Rewriter([&](const Expr& e) {
    if (e.op() != Op::Load) return e;
    Expr inside = ir::boolean(true);
    for (size_t d = 0; d < e->args.size(); ++d) {
      const Expr& extent = e->buffer->shape[d];
      const auto axis = std::ranges::find(stage.axes, e[d], &Axis::var);
      if (axis != stage.axes.end() && axis->end == extent) continue;
      inside = ir::logical_and(inside,
                               ir::logical_and(ir::le(ir::index(0), e[d]), ir::lt(e[d], extent)));
    }
    return ir::guard(inside, e, ir::constant(e.type(), 0));
  })(end);
}

arith::Range range_of_end(const Stage& stage, Expr end, const arith::Box& box,
                          const std::function<bool(const ir::Buffer&)>& is_ready) {
  if (!end->has_load) return arith::range_of(end, box);
  const bool may_load = is_ready && !end->has_check &&
                        std::ranges::all_of(ir::collect({end}, Op::Load), [&](const Expr& load) {
                          return is_ready(load->buffer);
                        });
  arith::Box moving = box;
  if (may_load) {
    ir::ExprMap points;
    for (const Axis& axis : stage.axes) {
      const auto own = box.find(axis.var);
      if (own == box.end()) {
        moving[axis.var] = {};
      } else if (ir::is_const(arith::simplify(own->second.extent()), 1)) {
        points[axis.var] = own->second.first;
      }
    }
    end = ir::substitute(safe_when_empty(stage, end), std::move(points));
  } else {
    for (const Expr& load : ir::collect({end}, Op::Load)) moving[load] = {};
  }
  arith::Range range = arith::range_of(end, moving);
  // A loaded end may be clamped, but to a limit that no loop should go near.
  for (Expr* limit : {&range.first, &range.last}) {
    if (*limit && std::abs(ir::as_int(*limit).value_or(0)) >= kMaxExtent / 2) *limit = {};
  }
  return range;
}

/// The outputs, and the targets of updates.
BufferSet changed_by_each_call(const Graph& graph) {
  BufferSet buffers = overwritten_buffers(graph);
  for (const Port& port : graph.outputs) buffers.insert(port.buffer);
  return buffers;
}

}  // namespace

int node_cost(const Expr& e) {
  if (e->args.empty()) return e->has_load ? 1 : 0;
  if (e.type().is_index() && (e.op() == Op::Add || e.op() == Op::Sub || e.op() == Op::Mul))
    return 0;
  switch (e.op()) {
    case Op::Div:
    case Op::FloorDiv:
    case Op::FloorMod: return e[1].op() == Op::Const ? 1 : 5;
    case Op::Math: return math_cost(e->math_fn());
    case Op::Call: return 300;
    default: return 1;
  }
}

int cost_of(const ir::Exprs& exprs) {
  int cost = 0;
  ir::visit(exprs, [&](const Expr& e) {
    cost += node_cost(e);
    return true;
  });
  return cost;
}

std::unordered_map<ir::Buffer, std::vector<Read>> reads_of(const Graph& graph) {
  std::unordered_map<ir::Buffer, std::vector<Read>> reads;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    for (const Expr& load : graph.stages[i].loads()) reads[load->buffer].push_back({i, load});
  }
  return reads;
}

BufferSet stored_buffers(const Graph& graph) {
  BufferSet buffers = changed_by_each_call(graph);
  buffers.merge(passed_buffers(graph));
  return buffers;
}

BufferSet overwritten_buffers(const Graph& graph) {
  BufferSet buffers;
  for (const Stage& stage : graph.stages) {
    if (stage.target) buffers.insert(stage.target);
  }
  return buffers;
}

bool reads_any(const Stage& stage, const BufferSet& buffers) {
  return !buffers.empty() && std::ranges::any_of(stage.loads(), [&](const Expr& load) {
    return buffers.contains(load->buffer);
  });
}

bool needs_no_call(const Graph& graph, const ir::Exprs& exprs, const BufferSet& prepared) {
  bool known = true;
  ir::visit(exprs, [&](const Expr& e) {
    if (e->buffer && !prepared.contains(e->buffer)) known = false;
    if (e.op() == Op::Var && std::ranges::count(graph.sizes, e, &Size::var) > 0) known = false;
    return known;
  });
  return known;
}

BufferSet prepared_buffers(const Graph& graph) {
  // Widening and padding may grow a constant, but an outer product of two is not worth keeping.
  constexpr double kMaxGrowth = 16;
  constexpr double kAlwaysKept = 1 << 20;
  const BufferSet stored = changed_by_each_call(graph);
  BufferSet prepared;
  for (const Port& port : graph.constants) prepared.insert(port.buffer);
  if (prepared.empty()) return prepared;
  for (const Stage& stage : graph.stages) {
    if (stage.kind == StageKind::Update || stage.kind == StageKind::Extern ||
        !needs_no_call(graph, stage.exprs(), prepared) ||
        !needs_no_call(graph, stage.outputs.front()->shape, prepared) ||
        std::ranges::any_of(stage.outputs, [&](const auto& b) { return stored.contains(b); })) {
      continue;
    }
    double read = 0;
    for (const Expr& load : stage.loads()) read += sample_bytes(graph, load->buffer);
    if (read > 0 &&
        sample_bytes(graph, stage.outputs.front()) <= (read * kMaxGrowth) + kAlwaysKept) {
      prepared.insert(stage.outputs.begin(), stage.outputs.end());
    }
  }
  return prepared;
}

bool is_rectangular(const Stage& stage, const Axis& axis) {
  const ir::Exprs vars = vars_of(stage.all_axes());
  return std::ranges::none_of(ir::Exprs{axis.begin, axis.end}, [&](const Expr& bound) {
    return bound->has_load || ir::contains_any(bound, vars);
  });
}

bool is_rectangular(const Stage& stage) {
  return std::ranges::all_of(stage.inner,
                             [&](const Axis& axis) { return is_rectangular(stage, axis); });
}

arith::Box with_inner_ranges(const Stage& stage, arith::Box box,
                             const std::function<bool(const ir::Buffer&)>& is_ready) {
  const auto tighter = [](Op op, const Expr& own, const Expr& given) {
    if (!own) return given;
    return given ? ir::binary(op, own, given) : own;
  };
  for (const Axis& axis : stage.inner) {
    const Expr first = range_of_end(stage, axis.begin, box, is_ready).first;
    const Expr last = range_of_end(stage, axis.end - 1, box, is_ready).last;
    arith::Range& range = box[axis.var];
    range = {tighter(Op::Max, first, range.first), tighter(Op::Min, last, range.last)};
  }
  return box;
}

arith::Box whole_box(const Stage& stage) {
  arith::Box box;
  for (const Axis& axis : stage.axes)
    box.emplace(axis.var, arith::Range::from(axis.begin, axis.end));
  return with_inner_ranges(stage, std::move(box));
}

std::vector<int64_t> sample_extents(const Graph& graph, const Stage& stage) {
  const arith::Box box = whole_box(stage);
  std::vector<int64_t> extents;
  for (const Axis& axis : stage.all_axes()) {
    const arith::Range& range = box.at(axis.var);
    extents.push_back(range.is_bounded() ? std::max<int64_t>(graph.sample(range.extent()), 0)
                                         : guess_extent(graph, stage, axis));
  }
  return extents;
}

double sample_points(const Graph& graph, const Stage& stage) {
  double points = 1;
  for (const int64_t extent : sample_extents(graph, stage)) points *= static_cast<double>(extent);
  return points;
}

double sample_elements(const Graph& graph, const ir::Buffer& buffer) {
  double count = 1;
  for (const Expr& extent : buffer->shape) {
    count *= static_cast<double>(std::max<int64_t>(graph.sample(extent), 0));
  }
  return count;
}

double sample_bytes(const Graph& graph, const ir::Buffer& buffer) {
  return sample_elements(graph, buffer) * buffer->type.bytes();
}

}  // namespace einforge::graph
