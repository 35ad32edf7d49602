#include "graph/gradient.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/derivative.h"
#include "graph/shifts.h"
#include "graph/transposition.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace einforge::graph {
namespace {

using ir::Buffer;
using ir::Expr;
using ir::Exprs;

bool is_extreme(const Stage& stage) {
  return stage.reducer.kind == ReducerKind::Max || stage.reducer.kind == ReducerKind::Min;
}

bool is_guarded(const Stage& stage) {
  return (stage.terms.empty() ? stage.results : stage.terms)[0].op() == ir::Op::Guard;
}

Expr one_if(const Expr& condition, ir::Type type) {
  return ir::select(condition, ir::real(type, 1), ir::real(type, 0));
}

/// A NaN is the extreme wherever it occurs.
Expr attains(const Expr& term, const Expr& extreme) {
  return ir::logical_or(ir::eq(term, ir::cast(term.type(), extreme)), ir::ne(term, term));
}

class Differentiator {
 public:
  explicit Differentiator(Graph forward) : graph_(std::move(forward)) {}

  Graph run(const std::vector<int>& wrt) {
    const std::vector<Port> wanted = find_inputs(wrt);
    update_copies();
    find_active(wanted);
    const std::vector<Stage> forward = graph_.stages;
    add_seeds();
    for (size_t i = forward.size(); i-- > 0;) {
      const Stage& stage = forward[i];
      if (flows_.contains(stage.outputs[0])) reverse(stage, total_for(stage.outputs[0]));
    }
    graph_.outputs.clear();
    for (const Port& input : wanted) {
      const auto twin = std::ranges::find_if(
          wanted, [&](const Port& other) { return flow_alike(other.buffer, input.buffer); });
      add_output(input, &*twin == &input ? nullptr : graph_.outputs[twin - wanted.begin()].buffer);
    }
    keep_needed();
    graph_.origin.text.insert(0, "# The gradient of:\n");
    for (auto& entry : graph_.origin.lines) ++entry.second;
    return std::move(graph_);
  }

 private:
  /// A part of a tensor's gradient, from each point of `axes`.
  struct Flow {
    std::vector<Axis> axes;
    Partial partial;
  };

  [[nodiscard]] std::vector<Port> find_inputs(const std::vector<int>& wrt) const {
    if (wrt.empty()) fail("wrt: expected one or more inputs that hold floats, got none");
    std::vector<Port> found;
    for (const int position : wrt) {
      if (position < 0 || position >= std::ssize(graph_.inputs))
        fail("wrt: there is no input at position {}", position);
      const Port& input = graph_.inputs[position];
      if (!input.buffer->type.is_float()) {
        fail("wrt: '{}' is {}, and only floats have gradients", input.name,
             input.declared_dtype.empty() ? to_string(input.buffer->type) : input.declared_dtype);
      }
      if (std::ranges::count(wrt, position) > 1) fail("wrt: '{}' is listed twice", input.name);
      found.push_back(input);
    }
    return found;
  }

  Buffer add(Stage stage) { return graph_.stages.emplace_back(std::move(stage)).outputs[0]; }

  [[nodiscard]] std::string name_for(const Buffer& buffer, std::string_view role) const {
    return graph_.fresh_name(fmt::format("{}.{}", buffer->name, role));
  }

  /// A map with the shape of `like`, whose value is a function of the subscripts.
  template <class Value>
  Buffer add_map(const Buffer& like, std::string_view role, Value value) {
    const std::vector<Axis> axes = axes_over(like);
    return add(make_map(name_for(like, role), axes, value(vars_of(axes))));
  }

  Buffer add_update(const Buffer& target, const std::vector<Axis>& axes, const Exprs& indices,
                    ReducerKind kind, const Expr& term) {
    return add(with_fresh_axes(
        {.kind = StageKind::Update,
         .outputs = {ir::make_buffer(name_for(target, "more"), target->type, target->shape)},
         .inner = axes,
         .terms = {term},
         .reducer = make_reducer(kind, target->type),
         .target = target,
         .indices = indices}));
  }

  /// The backward stages read old versions, and the caller's tensors must stay as they are.
  void update_copies() {
    for (Stage& stage : std::exchange(graph_.stages, {})) {
      if (const Buffer old = stage.target) {
        const std::vector<Axis> axes = axes_over(old);
        stage.target =
            add(make_map(name_for(stage.outputs[0], "before"), axes, ir::load(old, vars_of(axes))));
      }
      add(std::move(stage));
    }
  }

  void find_active(const std::vector<Port>& wanted) {
    for (const Port& input : wanted) active_.insert(input.buffer);
    const auto varies = [&](const Expr& e) {
      return e.op() == ir::Op::Data ? active_.contains(e->buffer) : varies_with(e, active_);
    };
    for (size_t i = 0; i < graph_.stages.size(); ++i) {
      const Stage& stage = graph_.stages[i];
      if (!stage.outputs[0]->type.is_float() ||
          !(active_.contains(stage.target) || std::ranges::any_of(stage.exprs(), varies))) {
        continue;
      }
      const bool is_shift = stage.kind == StageKind::Reduce && is_extreme(stage);
      if (!is_shift || !cancels_out(graph_, i)) active_.insert(stage.outputs[0]);
    }
  }

  void add_seeds() {
    bool has_any = false;
    for (const Port& output : graph_.outputs) {
      const Buffer& result = output.buffer;
      if (!result->type.is_float()) continue;
      const std::string name = graph_.fresh_name("d_" + output.name);
      Exprs shape = result->shape;
      for (size_t d = 0; d < shape.size(); ++d) {
        if (shape[d].op() == ir::Op::Const || shape[d].op() == ir::Op::Var) continue;
        const Expr size = ir::var(fmt::format("{}_size{}", name, d));
        graph_.sizes.push_back({size, graph_.sample(shape[d])});
        graph_.requirements.push_back(
            {ir::eq(size, std::exchange(shape[d], size)),
             fmt::format("'{}' must have the shape of the output '{}'", name, output.name)});
      }
      const Buffer seed = ir::make_buffer(name, result->type, std::move(shape));
      const auto keywords = std::ranges::find_if(
          graph_.inputs, [](const Port& port) { return static_cast<bool>(port.default_value); });
      graph_.inputs.insert(keywords, {name, seed});
      const std::vector<Axis> axes = axes_over(result);
      flow(axes, ir::load(result, vars_of(axes)),
           ir::cast(gradient_type(seed->type), ir::load(seed, vars_of(axes))));
      has_any = true;
    }
    if (!has_any) fail("no output of the program holds floats, so it has no gradient");
  }

  /// Passes `seed`, the gradient of `e` at each point of `axes`, on to the loads in `e`.
  void flow(const std::vector<Axis>& axes, const Expr& e, const Expr& seed,
            const Expr& condition = ir::boolean(true)) {
    for (Partial& partial : partials(e, seed, condition, active_)) {
      flows_[partial.load->buffer].push_back({axes, std::move(partial)});
    }
  }

  Buffer total_for(const Buffer& buffer) {
    std::vector<Buffer> parts;
    std::vector<const Flow*> scattered;
    for (const Flow& each : flows_[buffer]) {
      auto gathered = gather_partial(graph_, name_for(buffer, "part"), each.axes, each.partial);
      if (!gathered || is_guarded(*gathered)) partly_used_.insert(buffer);
      if (gathered) {
        parts.push_back(add(std::move(*gathered)));
      } else {
        scattered.push_back(&each);
      }
    }
    const Expr zero = ir::real(gradient_type(buffer->type), 0);
    Buffer total = add_map(buffer, "grad", [&](const Exprs& at) {
      Expr sum;
      for (const Buffer& part : parts) sum = sum ? sum + ir::load(part, at) : ir::load(part, at);
      return sum ? sum : zero;
    });
    for (const Flow* each : scattered) total = scatter(total, *each);
    return total;
  }

  Buffer scatter(const Buffer& total, const Flow& flow) {
    const auto& [load, value, condition] = flow.partial;
    Exprs indices = load->args;
    for (Expr& index : indices) index = ir::guard(condition, index, ir::index(0));
    return add_update(total, flow.axes, indices, ReducerKind::Sum,
                      ir::guard(condition, value, ir::real(value.type(), 0)));
  }

  void reverse(const Stage& stage, const Buffer& total) {
    switch (stage.kind) {
      case StageKind::Map: return reverse_map(stage, total);
      case StageKind::Reduce: return reverse_reduction(stage, total);
      case StageKind::Scan: return reverse_scan(stage, total);
      case StageKind::Update: return reverse_update(stage, total);
      case StageKind::Extern:
        fail("the derivative of the extern '{}' is not known, so no gradient can pass through it",
             stage.callee);
    }
  }

  void reverse_map(const Stage& stage, const Buffer& total) {
    const Exprs at = vars_of(stage.axes);
    const Expr seed = ir::load(total, at);
    const Expr& result = stage.results[0];
    const bool is_partly_used = partly_used_.contains(stage.outputs[0]);
    for (Partial& partial : partials(result, seed, ir::boolean(true), active_)) {
      Expr& value = partial.value;
      if (result.op() != ir::Op::Load && !result.type().is_half()) {
        value = ir::substitute(value, {{result, ir::load(stage.outputs[0], at)}});
      }
      // An element that nothing uses, such as a masked score, may be infinite.
      if (is_partly_used && ir::collect({value}, ir::Op::Load).size() > 1) {
        const Expr is_void =
            ir::logical_and(ir::eq(seed, ir::real(seed.type(), 0)), ir::ne(value, value));
        value = ir::select(is_void, ir::real(value.type(), 0), value);
      }
      if (is_partly_used) partly_used_.insert(partial.load->buffer);
      flows_[partial.load->buffer].push_back({stage.axes, std::move(partial)});
    }
  }

  void reverse_reduction(const Stage& stage, const Buffer& total) {
    const Exprs at = vars_of(stage.axes);
    const Expr& term = stage.terms[0];
    const ir::Type type = term.type();
    const Expr seed = ir::load(total, at);
    const auto fold = [&](std::string_view role, ReducerKind kind, const Expr& each) {
      const Buffer folded = add(make_reduce(name_for(stage.outputs[0], role), stage.axes,
                                            stage.inner, make_reducer(kind, type), each));
      return ir::load(folded, at);
    };
    const Expr zero = ir::real(type, 0);
    const Expr one = ir::real(type, 1);
    if (stage.reducer.kind == ReducerKind::Sum) {
      flow(stage.all_axes(), term, seed);
    } else if (is_extreme(stage)) {
      // Ties share it evenly.
      const Expr is_hit = attains(term, ir::load(stage.outputs[0], at));
      const Expr hits = fold("hits", ReducerKind::Sum, one_if(is_hit, type));
      const Buffer share =
          add(make_map(name_for(stage.outputs[0], "share"), stage.axes, seed / ir::max(hits, one)));
      flow(stage.all_axes(), term, ir::load(share, at), is_hit);
    } else if (stage.reducer.kind == ReducerKind::Product) {
      const Expr is_zero = ir::eq(term, zero);
      const Expr zeros = fold("zeros", ReducerKind::Sum, one_if(is_zero, type));
      const Expr rest = fold("rest", ReducerKind::Product, ir::select(is_zero, one, term));
      const Expr others = rest / ir::select(is_zero, one, term);
      flow(stage.all_axes(), term,
           ir::select(ir::eq(zeros, one_if(is_zero, type)), seed * others, zero));
    } else {
      fail("'{}' is reduced by a function, so no gradient can pass through it", stage.name());
    }
  }

  /// A running sum from the other end.
  void reverse_scan(const Stage& stage, const Buffer& total) {
    const Axis& along = stage.inner[0];
    Exprs mirrored = stage.written_indices();
    mirrored[stage.scan_dim] = along.end - 1 - along.var;
    Stage back = stage;
    back.outputs = {ir::make_buffer(name_for(total, "back"), total->type, total->shape)};
    back.terms = {ir::load(total, mirrored)};
    back.results = back.reducer.state;
    flow(stage.all_axes(), stage.terms[0], ir::load(add(with_fresh_axes(back)), mirrored));
  }

  void reverse_update(const Stage& stage, const Buffer& total) {
    const std::vector<Axis> points = stage.all_axes();
    const std::vector<Axis> elements = axes_over(stage.target);
    const Exprs at = vars_of(elements);
    const Expr old = ir::load(before(stage), at);
    const Expr& term = stage.terms[0];
    if (stage.reducer.kind == ReducerKind::Sum) {
      flow(elements, old, ir::load(total, at));
      flow(points, term, ir::load(total, stage.indices));
    } else if (is_extreme(stage)) {
      const Buffer& result = stage.outputs[0];
      const Expr keeps = attains(old, ir::load(result, at));
      const Expr is_hit = attains(term, ir::load(result, stage.indices));
      Buffer hits = add(make_map(name_for(result, "hits"), elements, one_if(keeps, total->type)));
      hits = add_update(hits, points, stage.indices, ReducerKind::Sum, one_if(is_hit, total->type));
      const Buffer share = add_map(result, "share", [&](const Exprs& i) {
        return ir::load(total, i) / ir::max(ir::load(hits, i), ir::real(total->type, 1));
      });
      flow(elements, old, ir::load(share, at), keeps);
      flow(points, term, ir::load(share, stage.indices), is_hit);
    } else {
      // Only the last point that writes an element counts.
      const Expr turn = turn_of(stage);
      const Expr none = ir::constant(ir::kInt64, -1);
      Buffer last = add_map(stage.outputs[0], "last", [&](const Exprs&) { return Expr(none); });
      last = add_update(last, points, stage.indices, ReducerKind::Max, turn);
      flow(elements, old, ir::load(total, at), ir::eq(ir::load(last, at), none));
      flow(points, term, ir::load(total, stage.indices),
           ir::eq(ir::load(last, stage.indices), turn));
    }
  }

  /// The tensor that an update's target is a copy of.
  [[nodiscard]] Buffer before(const Stage& update) const {
    return std::ranges::find(graph_.stages, update.target->name, &Stage::name)->results[0]->buffer;
  }

  /// The position of a point among all of the stage's.
  static Expr turn_of(const Stage& stage) {
    const arith::Box box = whole_box(stage);
    Expr turn = ir::index(0);
    for (const Axis& axis : stage.all_axes()) {
      const arith::Range& range = box.at(axis.var);
      if (axis.begin->has_load || axis.end->has_load || !range.is_bounded()) {
        fail("'=.' over a loaded range has no gradient; use '+=.' on zeros");
      }
      turn = turn * range.extent() + (axis.var - range.first);
    }
    return ir::cast(ir::kInt64, turn);
  }

  /// As for the two sides of a sum.
  bool flow_alike(const Buffer& a, const Buffer& b) {
    const auto is_same = [](const Flow& x, const Flow& y) {
      return vars_of(x.axes) == vars_of(y.axes) && x.partial.load->args == y.partial.load->args &&
             x.partial.value == y.partial.value && x.partial.condition == y.partial.condition;
    };
    return a->type == b->type && a->shape == b->shape &&
           std::ranges::equal(flows_[a], flows_[b], is_same);
  }

  /// `twin`, if not null, is an earlier output that has the same values.
  void add_output(const Port& input, const Buffer& twin) {
    const std::string name = graph_.fresh_name("grad_" + input.name);
    Buffer total = twin ? twin : total_for(input.buffer);
    Stage& last = graph_.stages.back();
    if (!twin && total->type == input.buffer->type) {
      total = last.outputs[0] = ir::make_buffer(name, total->type, total->shape);
    } else {
      const std::vector<Axis> axes = axes_over(total);
      total =
          add(make_map(name, axes, ir::cast(input.buffer->type, ir::load(total, vars_of(axes)))));
    }
    graph_.outputs.push_back({name, total});
  }

  /// Unlike remove_dead_stages(), it also drops updates, since none is of an input.
  void keep_needed() {
    BufferSet needed;
    for (const Port& port : graph_.outputs) needed.insert(port.buffer);
    std::vector<Stage> kept;
    for (size_t i = graph_.stages.size(); i-- > 0;) {
      Stage& stage = graph_.stages[i];
      if (!needed.contains(stage.outputs[0])) continue;
      for (const Expr& load : stage.loads()) needed.insert(load->buffer);
      needed.insert(stage.target);
      kept.push_back(std::move(stage));
    }
    graph_.stages.assign(kept.rbegin(), kept.rend());
  }

  Graph graph_;
  BufferSet active_;
  BufferSet partly_used_;  ///< Some of their elements may reach no output.
  std::unordered_map<Buffer, std::vector<Flow>> flows_;
};

}  // namespace

Graph differentiate(Graph graph, const std::vector<int>& wrt) {
  return Differentiator(std::move(graph)).run(wrt);
}

}  // namespace einforge::graph
