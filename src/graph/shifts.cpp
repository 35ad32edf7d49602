#include "graph/shifts.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Op;

/// What a shift of one element by t does to a value.
struct Effect {
  enum class Kind : uint8_t {
    None,
    Adds,    ///< rate * t
    Scales,  ///< By exp(rate * t).
    Unknown,
  };
  Kind kind = Kind::None;
  double rate = 0;
  ir::Exprs element;

  friend bool operator==(const Effect&, const Effect&) = default;
};
using Kind = Effect::Kind;

/// a + sign * b, of rates of one kind.
Effect combined(Kind kind, const Effect& a, const Effect& b, double sign) {
  const auto fits = [&](const Effect& e) { return e.kind == kind || e.kind == Kind::None; };
  if (!fits(a) || !fits(b) || (a.kind == b.kind && a.element != b.element)) return {Kind::Unknown};
  const double rate = a.rate + (sign * b.rate);
  return rate == 0 ? Effect{} : Effect{kind, rate, a.kind == kind ? a.element : b.element};
}

Effect turned(Effect effect, Kind from, Kind to) {
  effect.kind = effect.kind == from ? to : Kind::Unknown;
  return effect;
}

class Tracker {
 public:
  explicit Tracker(const Stage& shifted) { note(shifted, {Kind::Adds, 1, vars_of(shifted.axes)}); }

  void follow(const Stage& stage) {
    const bool is_touched = std::ranges::any_of(
        stage.loads(), [&](const Expr& load) { return tensors_.contains(load->buffer); });
    if (!is_touched && !tensors_.contains(stage.target)) return;
    Effect effect{Kind::Unknown};
    if (stage.kind == StageKind::Map) {
      effect = of(stage.results[0]);
    } else if (stage.kind == StageKind::Reduce && stage.reducer.kind == ReducerKind::Sum &&
               std::ranges::all_of(stage.inner, [&](const Axis& axis) {
                 return of(axis.begin) == Effect{} && of(axis.end) == Effect{};
               })) {
      const Effect term = of(stage.terms[0]);
      known_[stage.reducer.state[0]] = term.kind == Kind::Adds ? Effect{Kind::Unknown} : term;
      effect = of(stage.results[0]);
    }
    if (effect.kind != Kind::None) note(stage, effect);
  }

  [[nodiscard]] bool changes(const ir::Buffer& buffer) const { return tensors_.contains(buffer); }

 private:
  struct Tensor {
    Kind kind;
    double rate;
    std::vector<size_t> dims;  ///< Those that pick the shifted element.
  };

  void note(const Stage& stage, const Effect& effect) {
    Tensor tensor{effect.kind, effect.rate};
    for (const Expr& subscript : effect.element) {
      const auto axis = std::ranges::find(stage.axes, subscript, &Axis::var);
      if (axis == stage.axes.end()) {
        tensor.kind = Kind::Unknown;
      } else {
        tensor.dims.push_back(axis - stage.axes.begin());
      }
    }
    for (const ir::Buffer& output : stage.outputs) tensors_.emplace(output, tensor);
  }

  Effect of(const Expr& e) {
    if (const auto found = known_.find(e); found != known_.end()) return found->second;
    std::vector<Effect> args;
    for (const Expr& arg : e->args) args.push_back(of(arg));
    return known_[e] = of_node(e, args);
  }

  [[nodiscard]] Effect of_node(const Expr& e, const std::vector<Effect>& args) const {
    if (std::ranges::count(args, Effect{}) == std::ssize(args)) {
      const auto tensor = tensors_.find(e->buffer);
      if (tensor == tensors_.end()) return {};
      Effect effect{tensor->second.kind, tensor->second.rate};
      for (const size_t d : tensor->second.dims) effect.element.push_back(e[d]);
      return effect;
    }
    if (!e.type().is_float()) return {Kind::Unknown};
    const double sign = e.op() == Op::Sub || e.op() == Op::Div ? -1 : 1;
    switch (e.op()) {
      case Op::Cast: return args[0];
      case Op::Add:
      case Op::Sub:
        if (args[0].kind == Kind::Scales && args[0] == args[1]) return args[0];
        return combined(Kind::Adds, args[0], args[1], sign);
      case Op::Mul:
      case Op::Div:
        if (args[0].kind == Kind::Adds && e[1].op() == Op::Const) {
          return combined(Kind::Adds, {}, args[0], sign > 0 ? e[1]->real : 1 / e[1]->real);
        }
        if (args[1].kind == Kind::Adds && e[0].op() == Op::Const && sign > 0) {
          return combined(Kind::Adds, {}, args[1], e[0]->real);
        }
        return combined(Kind::Scales, args[0], args[1], sign);
      case Op::Guard:
      case Op::Select: {
        const bool is_padded = args[1].kind == Kind::Scales && e[2] == ir::real(e.type(), 0);
        const bool agrees = args[0] == Effect{} && (is_padded || args[1] == args[2]);
        return agrees ? args[1] : Effect{Kind::Unknown};
      }
      case Op::Math:
        if (e->math_fn() == ir::MathFn::Exp) return turned(args[0], Kind::Adds, Kind::Scales);
        if (e->math_fn() == ir::MathFn::Log) return turned(args[0], Kind::Scales, Kind::Adds);
        [[fallthrough]];
      default: return {Kind::Unknown};
    }
  }

  std::unordered_map<ir::Buffer, Tensor> tensors_;
  std::unordered_map<Expr, Effect> known_;
};

}  // namespace

bool cancels_out(const Graph& graph, size_t stage) {
  Tracker tracker(graph.stages[stage]);
  for (size_t i = stage + 1; i < graph.stages.size(); ++i) tracker.follow(graph.stages[i]);
  return std::ranges::none_of(graph.outputs,
                              [&](const Port& port) { return tracker.changes(port.buffer); });
}

}  // namespace einforge::graph
