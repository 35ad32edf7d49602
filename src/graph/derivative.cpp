#include "graph/derivative.h"

#include <algorithm>
#include <map>
#include <numbers>
#include <unordered_map>
#include <utility>

#include "support/error.h"

namespace einforge::graph {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::MathFn;
using ir::Op;

Expr wide(const Expr& e) { return e.type().is_float() ? ir::cast(gradient_type(e.type()), e) : e; }

/// The operands of one node, and its value, in the type of its gradient.
class Local {
 public:
  Local(const Expr& node, Expr gradient) : node_(node), y_(wide(node)), g_(std::move(gradient)) {}

  /// The gradient of operand `i`, or null if that is zero.
  [[nodiscard]] Expr operand(size_t i) const {
    switch (node_.op()) {
      case Op::Cast: return ir::cast(gradient_type(node_[0].type()), g_);
      case Op::Add: return g_;
      case Op::Sub: return i == 0 ? g_ : minus(g_);
      case Op::Mul: return g_ * x(1 - i);
      case Op::Div: return i == 0 ? g_ / x(1) : minus(g_ * y_ / x(1));
      case Op::Min: return of_extreme(ir::lt(x(i), x(1 - i)), i);
      case Op::Max: return of_extreme(ir::lt(x(1 - i), x(i)), i);
      case Op::Math: return of_math(i);
      case Op::Call: return of_call(i);
      default: internal_error("only arithmetic on floats has a derivative");
    }
  }

 private:
  [[nodiscard]] Expr x(size_t i = 0) const { return wide(node_[i]); }
  [[nodiscard]] Expr number(double value) const { return ir::real(y_.type(), value); }
  [[nodiscard]] Expr minus(const Expr& e) const { return number(0) - e; }
  [[nodiscard]] Expr only_if(const Expr& condition, const Expr& e) const {
    return ir::select(condition, e, number(0));
  }
  [[nodiscard]] Expr times_sign(const Expr& e, const Expr& of) const {
    return ir::select(ir::lt(of, number(0)), minus(e), only_if(ir::lt(number(0), of), e));
  }
  [[nodiscard]] Expr libm(const std::string& name) const {
    return ir::call(name + (y_.type() == ir::kFloat32 ? "f" : ""), y_.type(), {x()});
  }

  /// Equal sides share it, but a constant takes all, so that max(x, 0) has the slope 0 at 0.
  [[nodiscard]] Expr of_extreme(const Expr& wins, size_t i) const {
    const Expr chosen = ir::logical_or(wins, ir::ne(x(i), x(i)));
    if (node_[1 - i].op() == Op::Const) return only_if(chosen, g_);
    return ir::select(chosen, g_, only_if(ir::eq(x(0), x(1)), g_ * number(0.5)));
  }

  [[nodiscard]] Expr of_math(size_t i) const {
    const auto bell = [&] {
      return g_ * number(2 * std::numbers::inv_sqrtpi) * ir::math(MathFn::Exp, {minus(x() * x())});
    };
    switch (node_->math_fn()) {
      case MathFn::Abs: return times_sign(g_, x());
      case MathFn::Sqrt: return g_ * number(0.5) / y_;
      case MathFn::Rsqrt: return g_ * number(-0.5) * y_ * y_ * y_;
      case MathFn::CopySign: return i == 0 ? times_sign(times_sign(g_, x()), y_) : Expr();
      case MathFn::Fma: return i == 2 ? g_ : g_ * x(1 - i);
      case MathFn::Exp: return g_ * y_;
      case MathFn::Log: return g_ / x();
      case MathFn::Sin: return g_ * ir::math(MathFn::Cos, {x()});
      case MathFn::Cos: return minus(g_ * ir::math(MathFn::Sin, {x()}));
      case MathFn::Tan: return g_ * (number(1) + y_ * y_);
      case MathFn::Tanh: return g_ * (number(1) - y_ * y_);
      case MathFn::Erf: return bell();
      case MathFn::Erfc: return minus(bell());
      case MathFn::Pow: return of_power(i);
      case MathFn::Floor:
      case MathFn::Ceil:
      case MathFn::Trunc:
      case MathFn::Rint: return {};
      case MathFn::Scale: break;
    }
    internal_error("only lowering scales by a power of two");
  }

  [[nodiscard]] Expr of_power(size_t i) const {
    const Expr zero = number(0);
    if (i == 0) {
      return only_if(ir::ne(x(1), zero), g_ * x(1) * ir::math(MathFn::Pow, {x(), x(1) - 1}));
    }
    return only_if(ir::logical_or(ir::ne(x(), zero), ir::lt(x(1), zero)),
                   g_ * y_ * ir::math(MathFn::Log, {x()}));
  }

  [[nodiscard]] Expr of_call(size_t i) const {
    std::string name = node_->name;
    if (y_.type() == ir::kFloat32 && name.ends_with('f')) name.pop_back();
    if (name == "round" || name == "logb") return {};
    const Expr one = number(1);
    const Expr square = x().type() == y_.type() ? x() * x() : one;
    if (node_->args.size() == 2 && x().type() == y_.type()) return of_binary_call(name, i);
    if (name == "asin") return g_ * ir::math(MathFn::Rsqrt, {one - square});
    if (name == "acos") return minus(g_ * ir::math(MathFn::Rsqrt, {one - square}));
    if (name == "atan") return g_ / (one + square);
    if (name == "sinh") return g_ * libm("cosh");
    if (name == "cosh") return g_ * libm("sinh");
    if (name == "asinh") return g_ * ir::math(MathFn::Rsqrt, {square + one});
    if (name == "acosh") return g_ * ir::math(MathFn::Rsqrt, {square - one});
    if (name == "atanh") return g_ / (one - square);
    if (name == "exp2") return g_ * y_ * number(std::numbers::ln2);
    if (name == "exp10") return g_ * y_ * number(std::numbers::ln10);
    if (name == "expm1") return g_ * ir::math(MathFn::Exp, {x()});
    if (name == "log2") return g_ / (x() * number(std::numbers::ln2));
    if (name == "log10") return g_ / (x() * number(std::numbers::ln10));
    if (name == "log1p") return g_ / (one + x());
    if (name == "cbrt") return g_ / (number(3) * y_ * y_);
    if (name == "j0") return minus(g_ * libm("j1"));
    if (name == "y0") return minus(g_ * libm("y1"));
    refuse(name);
  }

  [[nodiscard]] Expr of_binary_call(const std::string& name, size_t i) const {
    if (name == "hypot") return g_ * x(i) / y_;
    if (name == "atan2") return (i == 0 ? g_ * x(1) : minus(g_ * x())) / (x() * x() + x(1) * x(1));
    if (name == "fmod" || name == "remainder") {
      return i == 0 ? g_ : g_ * ir::math(MathFn::Rint, {(y_ - x()) / x(1)});
    }
    if (name == "fmax" || name == "fmin") {
      return only_if(i == 0 ? ir::eq(y_, x()) : ir::ne(y_, x()), g_);
    }
    if (name == "fdim") return only_if(ir::lt(x(1), x()), i == 0 ? g_ : minus(g_));
    if (name == "ldexp" || name == "scalbn") return ir::with_args(node_, {g_, node_[1]});
    refuse(name);
  }

  [[noreturn]] static void refuse(const std::string& name) {
    fail("the derivative of '{}' is not known, so no gradient can pass through it", name);
  }

  Expr node_, y_, g_;
};

/// For n / (1 + exp(u)), that exp(u).
Expr logistic_part(const Expr& e) {
  if (e.op() != Op::Div || e[1].op() != Op::Add) return {};
  for (const size_t side : {0, 1}) {
    const Expr& power = e[1][side];
    if (power.op() == Op::Math && power->math_fn() == MathFn::Exp &&
        e[1][1 - side] == ir::real(e.type(), 1)) {
      return power;
    }
  }
  return {};
}

bool is_choice(const Expr& e) { return e.op() == Op::Guard || e.op() == Op::Select; }

class Backward {
 public:
  explicit Backward(const BufferSet& active) : active_(active) {}

  bool varies(const Expr& e) {
    if (!e->has_load || !e.type().is_float() || e.op() == Op::Bitcast) return false;
    if (e.op() == Op::Load) return active_.contains(e->buffer);
    if (const auto known = varies_.find(e); known != varies_.end()) return known->second;
    return varies_[e] = std::ranges::any_of(e->args, [&](const Expr& arg) { return varies(arg); });
  }

  /// Each side of a choice is a sweep of its own, so that the other side's NaN cannot leak in.
  void sweep(const Expr& root, const Expr& seed, const Expr& condition) {
    // A node is made after its operands, so the newest has had all of its gradient.
    std::map<uint64_t, std::pair<Expr, Expr>, std::greater<>> pending;
    const auto pass = [&](const Expr& to, const Expr& gradient) {
      if (!gradient || !varies(to)) return;
      const auto [entry, is_new] = pending.try_emplace(to->serial, to, gradient);
      if (!is_new) entry->second.second = entry->second.second + gradient;
    };
    pass(root, seed);
    while (!pending.empty()) {
      const auto [e, gradient] = pending.extract(pending.begin()).mapped();
      if (e.op() == Op::Load) {
        found.push_back({e, gradient, condition});
      } else if (is_choice(e)) {
        sweep(e[1], gradient, and_then(condition, e[0]));
        sweep(e[2], gradient, and_then(condition, ir::logical_not(e[0])));
      } else if (const Expr power = logistic_part(e)) {
        // Step by step, an overflowing exp(u) would give 0 times infinity.
        const Expr one = ir::real(gradient.type(), 1);
        const Expr share = one / wide(e[1]);
        pass(e[0], gradient * share);
        pass(power[0], gradient * wide(e[0]) * share * (share - one));
      } else {
        for (size_t i = 0; i < e->args.size(); ++i) {
          if (varies(e[i])) pass(e[i], Local(e, gradient).operand(i));
        }
      }
    }
  }

  std::vector<Partial> found;

 private:
  const BufferSet& active_;
  std::unordered_map<Expr, bool> varies_;
};

}  // namespace

ir::Type gradient_type(ir::Type type) { return type.is_half() ? ir::kFloat32 : type; }

Expr and_then(const Expr& a, const Expr& b) {
  if (!b->has_load || ir::is_const(a, 1)) return ir::logical_and(a, b);
  return ir::guard(a, b, ir::boolean(false));
}

bool varies_with(const Expr& e, const BufferSet& active) { return Backward(active).varies(e); }

std::vector<Partial> partials(const Expr& root, const Expr& seed, const Expr& condition,
                              const BufferSet& active) {
  Backward backward(active);
  backward.sweep(root, seed, condition);
  return std::move(backward.found);
}

}  // namespace einforge::graph
