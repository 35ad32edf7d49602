#include "graph/graph.h"

#include <algorithm>
#include <unordered_set>

#include "ir/print.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Exprs;

std::string joined(const Exprs& list) {
  std::string text;
  for (const Expr& e : list) text += (text.empty() ? "" : ", ") + ir::to_string(e);
  return text;
}

std::string to_string(const Stage& stage) {
  std::string text;
  for (const ir::Buffer& output : stage.outputs) text += (text.empty() ? "" : ", ") + output->name;
  if (stage.kind == StageKind::Extern) {
    std::string arguments;
    for (const Expr& term : stage.terms) {
      arguments += ", " + (term.op() == ir::Op::Data ? term->buffer->name : ir::to_string(term));
    }
    return fmt::format("{} = extern(`{}`{})", text, stage.callee, arguments);
  }
  text += fmt::format("[{}] = {}", joined(stage.written_indices()), joined(stage.results));
  if (stage.kind != StageKind::Map) {
    text += fmt::format(" folding {} by {}", joined(stage.terms), joined(stage.reducer.combine));
  }
  std::string_view separator = " where ";
  for (const Axis& axis : stage.all_axes()) {
    text +=
        fmt::format("{}{} in range({})", separator, axis.var->name, joined({axis.begin, axis.end}));
    separator = ", ";
  }
  return text;
}

}  // namespace

Reducer make_reducer(ReducerKind kind, ir::Type type) {
  const Expr state = ir::var("state", type);
  const Expr next = ir::var("next", type);
  const auto with = [&](const Expr& combine, const Expr& identity) {
    return Reducer{kind, {state}, {next}, {combine}, {identity}};
  };
  switch (kind) {
    case ReducerKind::Sum: return with(state + next, ir::constant(type, 0));
    case ReducerKind::Product: return with(state * next, ir::constant(type, 1));
    case ReducerKind::Max: return with(ir::max(state, next), ir::lowest(type));
    case ReducerKind::Min: return with(ir::min(state, next), ir::highest(type));
    default: internal_error("this kind of reducer has no standard form");
  }
}

Reducer make_arg_reducer(bool largest, ir::Type type) {
  const Expr best = ir::var("best", type);
  const Expr best_at = ir::var("best_at", ir::kInt32);
  const Expr value = ir::var("value", type);
  const Expr at = ir::var("at", ir::kInt32);
  Expr better = largest ? ir::lt(best, value) : ir::lt(value, best);
  Expr tied = ir::eq(value, best);
  if (type.is_float()) {
    const Expr is_nan = ir::ne(value, value);
    better = ir::logical_or(better, ir::logical_and(is_nan, ir::eq(best, best)));
    tied = ir::logical_or(tied, is_nan);
  }
  const Expr wins = ir::logical_or(better, ir::logical_and(tied, ir::lt(at, best_at)));
  return {ReducerKind::Tuple,
          {best, best_at},
          {value, at},
          {ir::select(wins, value, best), ir::select(wins, at, best_at)},
          {largest ? ir::lowest(type) : ir::highest(type), ir::highest(ir::kInt32)}};
}

std::vector<Axis> Stage::all_axes() const {
  std::vector<Axis> all = axes;
  all.insert(all.end(), inner.begin(), inner.end());
  return all;
}

Exprs Stage::written_indices() const {
  if (kind == StageKind::Update) return indices;
  if (kind == StageKind::Extern) return Exprs(outputs.front()->shape.size(), ir::index(0));
  Exprs written = vars_of(axes);
  if (kind == StageKind::Scan) written.insert(written.begin() + scan_dim, inner.front().var);
  return written;
}

Exprs Stage::exprs() const {
  Exprs all;
  for (const Axis& axis : inner) all.insert(all.end(), {axis.begin, axis.end});
  for (const Exprs* part : {&terms, &indices, &results}) {
    all.insert(all.end(), part->begin(), part->end());
  }
  return all;
}

Exprs Stage::loads() const {
  Exprs found = ir::collect(exprs(), ir::Op::Load);
  if (kind != StageKind::Extern) return found;
  for (const Expr& tensor : ir::collect(terms, ir::Op::Data)) found.push_back(tensor);
  return found;
}

void Stage::map_exprs(const std::function<Expr(const Expr&)>& fn) {
  for (Axis& axis : inner) {
    axis.begin = fn(axis.begin);
    axis.end = fn(axis.end);
  }
  for (Exprs* part : {&terms, &indices, &results}) {
    for (Expr& e : *part) e = fn(e);
  }
}

arith::Simplifier Graph::simplifier(const Stage& stage) const {
  arith::Simplifier facts;
  for (const Size& size : sizes) facts.bind_size(size.var);
  for (const Axis& axis : stage.all_axes()) facts.bind(axis.var, axis.begin, axis.end);
  return facts;
}

int64_t Graph::sample(const Expr& extent) const {
  if (const auto fixed = ir::as_int(extent)) return *fixed;
  ir::ExprMap samples;
  for (const Size& size : sizes) samples.emplace(size.var, ir::index(size.sample));
  const auto value = ir::as_int(ir::substitute(extent, std::move(samples)));
  if (!value) internal_error("an extent depends on named sizes alone");
  return *value;
}

std::optional<size_t> Graph::updated_input(const ir::Buffer& buffer) const {
  ir::Buffer version = buffer;
  for (size_t i = stages.size(); i-- > 0;) {
    if (stages[i].target && stages[i].outputs.front() == version) version = stages[i].target;
  }
  const auto input = std::ranges::find(inputs, version, &Port::buffer);
  if (version == buffer || input == inputs.end()) return std::nullopt;
  return input - inputs.begin();
}

std::string Graph::fresh_name(const std::string& hint) const {
  std::unordered_set<std::string_view> taken;
  const auto note = [&](const ir::Buffer& buffer) {
    if (buffer->name.starts_with(hint)) taken.insert(buffer->name);
  };
  std::ranges::for_each(inputs, note, &Port::buffer);
  std::ranges::for_each(constants, note, &Port::buffer);
  for (const Stage& stage : stages) std::ranges::for_each(stage.outputs, note);
  std::string name = hint;
  for (int n = 2; taken.contains(name); ++n) name = hint + std::to_string(n);
  return name;
}

Exprs vars_of(const std::vector<Axis>& axes) {
  Exprs vars;
  for (const Axis& axis : axes) vars.push_back(axis.var);
  return vars;
}

Exprs ends_of(const std::vector<Axis>& axes) {
  Exprs ends;
  for (const Axis& axis : axes) ends.push_back(axis.end);
  return ends;
}

std::vector<Axis> axes_over(const ir::Buffer& buffer) {
  std::vector<Axis> axes;
  for (const Expr& extent : buffer->shape) {
    axes.push_back({ir::var(fmt::format("D{}", axes.size())), ir::index(0), extent});
  }
  return axes;
}

Expr widen_product(const Expr& term) {
  const auto widen = [](const Expr& e) { return ir::cast(ir::kFloat32, e); };
  if (term.op() == ir::Op::Mul) return widen(term[0]) * widen(term[1]);
  if (term.op() != ir::Op::Guard && term.op() != ir::Op::Select) return widen(term);
  return ir::with_args(term, {term[0], widen_product(term[1]), widen_product(term[2])});
}

Stage make_map(std::string name, const std::vector<Axis>& axes, const Expr& value) {
  return with_fresh_axes(
      {.outputs = {ir::make_buffer(std::move(name), value.type(), ends_of(axes))},
       .axes = axes,
       .results = {value}});
}

Stage make_reduce(std::string name, const std::vector<Axis>& axes, const std::vector<Axis>& inner,
                  const Reducer& reducer, const Expr& term) {
  return with_fresh_axes({.kind = StageKind::Reduce,
                          .outputs = {ir::make_buffer(std::move(name), term.type(), ends_of(axes))},
                          .axes = axes,
                          .inner = inner,
                          .terms = {term},
                          .reducer = reducer,
                          .results = reducer.state});
}

Stage with_fresh_axes(Stage stage) {
  ir::ExprMap renamed;
  for (std::vector<Axis>* axes : {&stage.axes, &stage.inner}) {
    for (Axis& axis : *axes) axis.var = renamed[axis.var] = ir::var(axis.var->name);
  }
  ir::Rewriter rename(nullptr, std::move(renamed));
  stage.map_exprs([&](const Expr& e) { return rename(e); });
  return stage;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Stage& stage : graph.stages) text += to_string(stage) + "\n";
  return text;
}

}  // namespace einforge::graph
