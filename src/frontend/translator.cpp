#include "frontend/translator.h"

#include <algorithm>
#include <utility>

#include "frontend/externs.h"
#include "frontend/limits.h"
#include "ir/print.h"
#include "ir/traverse.h"

namespace einforge::frontend {

using ir::Expr;

Translator::Translator(const Statement& statement, Scope& scope)
    : statement_(statement),
      scope_(scope),
      source_(scope.source()),
      uses_(find_axes(statement, scope)),
      arithmetic_(scope.graph(), [this](Warning kind, const std::string& message) {
        scope_.warn(kind, span_, message);
      }) {
  for (const AxisUse& use : uses_) add_axis(use);
}

const graph::Axis* Translator::find_axis(const std::string& name) const {
  const auto found =
      std::ranges::find_if(axes_, [&](const graph::Axis& axis) { return axis.var->name == name; });
  return found == axes_.end() ? nullptr : &*found;
}

void Translator::add_axis(const AxisUse& use) {
  graph::Axis axis{.begin = ir::index(0), .end = use.inferred};
  if (use.range != nullptr) {
    owner_ = &use;
    if (use.range->bounds.size() == 2) axis.begin = range_end(use.range->bounds.front());
    axis.end = range_end(use.range->bounds.back());
    owner_ = nullptr;
  }
  check_extent(use, axis);
  axis.var = ir::var(use.name);
  arithmetic_.ranges().add_axis(axis);
  axes_.push_back(std::move(axis));
}

Expr Translator::range_end(const Node& node) {
  const Value value = translate(node);
  return at(node.span, [&](Arithmetic& arithmetic) {
    // Later extents are built on this one, and would otherwise grow with each statement.
    Expr end = arithmetic.ranges().simplified(arithmetic.as_index(value));
    if (end.op() != ir::Op::Cast || end[0].type().bits < 64) return end;
    // Keeps arithmetic on the axis from overflowing, whatever the data holds.
    return ir::min(ir::max(end, ir::index(-kMaxExtent)), ir::index(kMaxExtent));
  });
}

void Translator::check_extent(const AxisUse& use, const graph::Axis& axis) {
  IndexRanges& ranges = arithmetic_.ranges();
  const Span span = use.range == nullptr ? use.first_use : use.range->bounds.back().span;
  const bool is_fixed = ranges.is_known_at_call(axis.begin) && ranges.is_known_at_call(axis.end);
  if (use.is_output && (!is_fixed || !ir::is_const(axis.begin, 0))) {
    source_.fail(span,
                 "'{}' is an axis of the result, so it runs from 0 to an expression of sizes; "
                 "only a reduced axis may have other ends",
                 use.name);
  }
  if (!is_fixed) return;
  graph::Graph& graph = scope_.graph();
  const int64_t extent = graph.sample(axis.end - axis.begin);
  const bool is_size = use.is_output || use.range == nullptr || !use.range->is_range_call;
  if (extent > kMaxExtent || (extent < 0 && is_size)) {
    source_.fail(span, "the extent of '{}' is {}; the limits are 0 and {}", use.name, extent,
                 kMaxExtent);
  }
  points_ *= static_cast<double>(std::max<int64_t>(extent, 1));
  if (points_ > kMaxPoints && !is_extern_statement(statement_)) {
    source_.fail(span, "with '{}', this statement has more than {} points, the limit", use.name,
                 kMaxPoints);
  }
  if (use.is_output && use.range != nullptr && !ranges.is_nonnegative(axis.end)) {
    graph.requirements.push_back(
        {ir::le(ir::index(0), axis.end),
         fmt::format("the extent of '{}' in '{}', {}, would be negative", use.name,
                     statement_.name(), ir::to_string(axis.end))});
  }
}

Value Translator::translate(const Node& node) {
  Value value = dispatch(node);
  source_.locate(node.mark, [&] { check_depth(value); });
  return value;
}

Value Translator::dispatch(const Node& node) {
  switch (node.kind) {
    case NodeKind::Name: return name(node);
    case NodeKind::Number: return Value(node.number);
    case NodeKind::Subscript: return load(node);
    case NodeKind::Unary:
    case NodeKind::Binary: return operation(node);
    case NodeKind::Compare: return comparison(node);
    case NodeKind::Conditional: return conditional(node);
    case NodeKind::Call: return node[0].kind == NodeKind::Attribute ? method(node) : function(node);
    case NodeKind::Attribute:
      source_.fail(node.mark, "'.{0}' must be called, as in .{0}(...)", node.text);
    case NodeKind::Labelled: source_.fail(node.mark, "unexpected keyword argument '{}'", node.text);
    case NodeKind::String:
    case NodeKind::Format: source_.fail(node.span, "expected a value here, not a string");
    case NodeKind::List:
    case NodeKind::Tuple:
    case NodeKind::Slice:
    case NodeKind::Starred:
    case NodeKind::Lambda:
    case NodeKind::Comprehension:
    case NodeKind::Dict: break;
  }
  source_.fail(node.span, "expected one value here, not a list");
}

Value Translator::name(const Node& node) {
  const graph::Axis* axis = find_axis(node.text);
  const graph::Size* size = scope_.find_size(node.text);
  if (size != nullptr &&
      (axis == nullptr || (owner_ != nullptr && owner_->prefers_size(node.text)))) {
    return Value(size->var);
  }
  if (axis == nullptr) source_.fail(node.span, "expected a literal here, not '{}'", node.text);
  return Value(axis->var);
}

ir::Exprs Translator::indices(const Node& subscript) {
  const size_t rank = scope_.subscripted(subscript).buffer->shape.size();
  ir::Exprs result;
  for (size_t i = 1; i < subscript.children.size(); ++i) {
    const Value value = translate(subscript[i]);
    result.push_back(
        at(subscript[i].span, [&](Arithmetic& arithmetic) { return arithmetic.as_index(value); }));
  }
  if (result.size() > rank && !ir::is_const(arithmetic_.ranges().simplified(result.front()), 0)) {
    source_.fail(subscript[1].span, "'{0}' is a scalar: write {0}[] or {0}[0]", subscript[0].text);
  }
  result.resize(rank, ir::index(0));
  return result;
}

Value Translator::load(const Node& node) {
  ir::Exprs position = indices(node);
  Value value = scope_.tensor(node[0]).value_at(std::move(position));
  accesses_.push_back({value.expr, &node});
  // Exact arithmetic lets the planner see how a range's ends move with the axes.
  if (owner_ != nullptr && value.expr.type() == ir::kInt32)
    return Value(ir::cast(ir::kIndex, value.expr), value.expr);
  return value;
}

Value Translator::operation(const Node& node) {
  const Value a = translate(node[0]);
  if (node.kind == NodeKind::Unary) {
    return at(node.mark, [&](Arithmetic& arithmetic) { return arithmetic.unary(node.text, a); });
  }
  const size_t before_b = prints_.count();
  const Value b = translate(node[1]);
  return at(node.mark, [&](Arithmetic& arithmetic) {
    const bool is_and = node.text == "&" || node.text == "and";
    if (is_and || node.text == "|" || node.text == "or") {
      prints_.restrict(before_b, prints_.count(), a, is_and);
    }
    return arithmetic.binary(node.text, a, b);
  });
}

Value Translator::comparison(const Node& node) {
  Value left = translate(node[0]);
  Value result;
  for (size_t i = 1; i < node.children.size(); ++i) {
    const size_t before = prints_.count();
    Value right = translate(node[i][0]);
    at(node[i].mark, [&](Arithmetic& arithmetic) {
      if (i > 1) prints_.restrict(before, prints_.count(), result, true);
      const Value link = arithmetic.binary(node[i].text, left, right);
      result = i == 1 ? link : arithmetic.binary("&", result, link);
      check_depth(result);
    });
    left = std::move(right);
  }
  return result;
}

Value Translator::conditional(const Node& node) {
  const size_t before_a = prints_.count();
  const Value a = translate(node[0]);
  const size_t after_a = prints_.count();
  const Value condition = translate(node[1]);
  const size_t before_b = prints_.count();
  const Value b = translate(node[2]);
  source_.locate(node.mark, [&] {
    prints_.restrict(before_a, after_a, condition, true);
    prints_.restrict(before_b, prints_.count(), condition, false);
  });
  if (condition.literal && a.literal && b.literal) return condition.literal->is_true() ? a : b;
  return at(node.mark, [&](Arithmetic& arithmetic) {
    return arithmetic.choose(condition.as_condition(), a, b);
  });
}

ir::Type Translator::accumulator(ir::Type type, bool is_sum) {
  if (is_sum && type.is_integer() && type.bits < 32) {
    arithmetic_.warn(
        Warning::NarrowSum,
        fmt::format("this sums in {}, which overflows easily; cast the terms to int32 first",
                    to_string(type)));
  }
  return type.is_half() ? ir::kFloat32 : type;
}

Value Translator::cumsum(const Node& call, const std::string& name,
                         std::optional<std::vector<graph::Axis>> dims) {
  const auto given = bind_arguments(source_, call, "cumsum", {"value", "axis"}, 2);
  const graph::Axis* along = given[1]->kind == NodeKind::Name ? find_axis(given[1]->text) : nullptr;
  if (along == nullptr) source_.fail(given[1]->span, "cumsum runs along a bare axis");
  std::vector<Access> own = std::exchange(accesses_, {});
  const size_t before = prints_.count();
  const Value value = translate(*given[0]);
  std::swap(own, accesses_);

  return at(call.mark, [&](Arithmetic& arithmetic) {
    const ir::Type type = value.number_type();
    graph::Stage stage{.kind = graph::StageKind::Scan};
    stage.reducer = graph::make_reducer(graph::ReducerKind::Sum, accumulator(type, true));
    stage.results = {ir::cast(type, stage.reducer.state[0])};
    const Expr term = ir::cast(stage.reducer.state[0].type(), arithmetic.as_element(value));
    if (!dims) {
      dims = axes_;
      std::erase_if(*dims, [&](const graph::Axis& axis) {
        return axis.var != along->var && !ir::contains(term, axis.var);
      });
    }
    scope_.add_probes(prints_.take(before, *dims, axes_));
    ir::ExprMap renamed;
    for (const graph::Axis& axis : *dims) {
      if (!ir::is_const(axis.begin, 0) || !arithmetic.ranges().is_known_at_call(axis.end)) {
        refuse("inside cumsum, '{}' must run from 0 to an expression of sizes", axis.var->name);
      }
      // A reduced axis may have a negative extent, but a dimension may not.
      const bool is_safe = arithmetic.ranges().is_nonnegative(axis.end);
      const graph::Axis copy{
          ir::var(axis.var->name), axis.begin,
          is_safe || name == statement_.name() ? axis.end : ir::max(axis.end, axis.begin)};
      renamed[axis.var] = copy.var;
      if (axis.var == along->var) stage.scan_dim = static_cast<int>(stage.axes.size());
      (axis.var == along->var ? stage.inner : stage.axes).push_back(copy);
    }
    ir::Exprs shape = graph::ends_of(stage.axes);
    shape.insert(shape.begin() + stage.scan_dim, stage.inner.front().end);
    const ir::Buffer sums = ir::make_buffer(name, type, std::move(shape));
    ir::Rewriter rename(nullptr, std::move(renamed));
    stage.outputs = {sums};
    stage.terms = {rename(term)};
    for (Access& access : own) access.load = rename(access.load);
    scope_.add_stage(std::move(stage), std::move(own));
    return Value(ir::load(sums, graph::vars_of(*dims)));
  });
}

}  // namespace einforge::frontend
