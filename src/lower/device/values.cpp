#include <algorithm>
#include <cmath>

#include "ir/calls.h"
#include "ir/print.h"
#include "lower/device/libm.h"
#include "lower/device/passes.h"
#include "lower/legalize.h"
#include "lower/math.h"
#include "support/error.h"
#include "support/profiles.h"

namespace einforge::lower::device_passes {
namespace {

using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::MathFn;
using ir::Op;
using ir::Stmt;
using ir::Type;

/// A function that is long when it is spelled out becomes a routine, once for each type.
Expr lower_math(const Expr& e, const Machine& machine, std::vector<ir::DeviceRoutine>& routines) {
  const bool is_call = e.op() == Op::Call;
  if (!is_call && e->math_fn() == MathFn::Pow) {
    if (Expr product = simple_power(e[0], e[1], machine)) return product;
  }
  if (machine.has("math") || ir::is_extern_call(e)) return e;
  if (!is_call && e->math_fn() < MathFn::Exp) return expand_math(e->math_fn(), e->args, machine);
  std::string function = is_call ? e->name : std::string(ir::to_string(e->math_fn()));
  if (is_call && e[0].type() == ir::kFloat32) function.pop_back();
  const std::string name = fmt::format("{}_{}", function, ir::to_string(e.type()));
  if (std::ranges::count(routines, name, &ir::DeviceRoutine::name) == 0) {
    Exprs parameters;
    for (const Expr& operand : e->args)
      parameters.push_back(ir::var(parameters.empty() ? "x" : "y", operand.type()));
    const Expr value = is_call ? expand_libm(function, parameters, machine)
                               : expand_math(e->math_fn(), parameters, machine);
    if (!value) return e;
    routines.push_back({name, parameters, value});
  }
  return ir::call(name, e.type(), e->args);
}

/// Mesa takes x * 0 and 0 / x for 0, whatever x is and however it is told not to.
Expr without_zero_operand(const Expr& e, const Machine& machine) {
  const Type type = e.type();
  const bool has_bits = type == ir::kFloat32 || (type == ir::kFloat64 && machine.has("int64"));
  if (!has_bits || (e.op() != Op::Mul && e.op() != Op::Div)) return e;
  const auto is_zero = [](const Expr& value) {
    return value.op() == Op::Const && value->real == 0;
  };
  if (!is_zero(e[0]) && (e.op() == Op::Div || !is_zero(e[1]))) return e;
  const Type word = type.with_code(ir::TypeCode::UInt);
  const Expr signs = ir::binary(Op::BitXor, ir::bitcast(word, e[0]), ir::bitcast(word, e[1]));
  const Expr top = ir::constant(word, type.bits - 1);
  const Expr zero = ir::bitcast(type, ir::binary(Op::Shl, ir::binary(Op::Shr, signs, top), top));
  const Expr size = ir::math(MathFn::Abs, {is_zero(e[0]) ? e[1] : e[0]});
  const Expr is_defined =
      e.op() == Op::Mul ? ir::lt(size, ir::real(type, INFINITY)) : ir::lt(ir::real(type, 0), size);
  return ir::select(is_defined, zero, ir::real(type, NAN));
}

/// Without AVX-512, Mesa's CPU driver takes a float64 past 2^24 to be whole already, except in
/// floor and ceil.
Expr by_floor_and_ceil(const Expr& e) {
  if (e.op() != Op::Math || e.type() != ir::kFloat64 ||
      (e->math_fn() != MathFn::Trunc && e->math_fn() != MathFn::Rint)) {
    return e;
  }
  const Expr half = ir::real(e.type(), 0.5);
  const Expr below = ir::math(MathFn::Floor, {e[0]});
  const Expr is_odd = ir::ne(below * half, ir::math(MathFn::Floor, {below * half}));
  const Expr is_nearer_above = ir::logical_or(ir::lt(half, e[0] - below),
                                              ir::logical_and(ir::eq(half, e[0] - below), is_odd));
  return ir::select(
      e->math_fn() == MathFn::Trunc ? ir::lt(e[0], ir::real(e.type(), 0)) : is_nearer_above,
      ir::math(MathFn::Ceil, {e[0]}), below);
}

bool is_narrow(Type type) { return type.bits < 32 && !type.is_bool() && !type.is_vector(); }
Type wide_type(Type type) { return type.is_signed() ? ir::kInt32 : ir::kUInt32; }

/// A narrow value becomes a conversion of a wide one that has its value already, or its bits if it
/// is a float. Whatever uses it takes that conversion off again, so they remain only around memory.
class Widener {
 public:
  explicit Widener(Kernel& kernel) {
    if (kernel.profile.has("narrow")) return;
    for (const Buffer& buffer : ir::buffers_of(kernel.function.body)) {
      if (is_narrow(buffer->type))
        buffers_[buffer] = kernel.replace(buffer, wide_type(buffer->type), buffer->shape[0]);
    }
  }

  Stmt operator()(const Stmt& body) {
    ir::visit(body, [&](const Stmt& stmt) {
      const auto* named = ir::as<ir::Let>(stmt);
      if (named && is_narrow(named->var.type()))
        variables_.try_emplace(named->var, ir::var(named->var->name, wide_type(named->var.type())));
    });
    ir::Rewriter values([this](const Expr& e) { return widen(e); });
    return ir::map_stmts(ir::map_exprs(body, std::ref(values)), [&](const Stmt& stmt) {
      if (const auto* named = ir::as<ir::Let>(stmt); named && is_narrow(named->var.type())) {
        return ir::statement(ir::Let{variables_.at(named->var), wide(named->value), named->body});
      }
      if (const auto* write = ir::as<ir::Store>(stmt); write && buffers_.contains(write->buffer)) {
        return ir::store(buffers_.at(write->buffer), write->indices, wide(write->value));
      }
      const auto* storage = ir::as<ir::Allocate>(stmt);
      return storage && buffers_.contains(storage->buffer)
                 ? ir::allocate(buffers_.at(storage->buffer), storage->body)
                 : stmt;
    });
  }

 private:
  static Expr narrow(Type type, const Expr& value) {
    return type.is_float() ? ir::bitcast(type, ir::cast(ir::kUInt16, value))
                           : ir::cast(type, value);
  }

  static Expr wide(const Expr& e) {
    const Type type = e.type();
    if (!is_narrow(type)) return e;
    if (type.is_float())
      return e.op() == Op::Const ? ir::constant(ir::kUInt32, ir::half_bits(type, e->real))
                                 : wide(e[0]);
    return e.op() == Op::Cast ? e[0] : ir::cast(wide_type(type), e);
  }

  /// `value` has any bits above those of `type`.
  static Expr wrapped(Type type, const Expr& value) {
    const Type whole = wide_type(type);
    const Expr bits = ir::cast(whole, value);
    if (!type.is_signed())
      return narrow(type, ir::binary(Op::BitAnd, bits, ir::constant(whole, (1 << type.bits) - 1)));
    const Expr spare = ir::constant(whole, 32 - type.bits);
    return narrow(type, ir::binary(Op::Shr, ir::binary(Op::Shl, bits, spare), spare));
  }

  [[nodiscard]] Expr widen(const Expr& e) const {
    const Type type = e.type();
    const Op op = e.op();
    if (op == Op::Var) return variables_.contains(e) ? narrow(type, variables_.at(e)) : e;
    if (op == Op::Load && buffers_.contains(e->buffer))
      return narrow(type, ir::load(buffers_.at(e->buffer), e->args));
    const bool has_narrow =
        std::ranges::any_of(e->args, [](const Expr& operand) { return is_narrow(operand.type()); });
    if (op == Op::Load || op == Op::Const || op == Op::Shuffle || op == Op::Broadcast ||
        (!has_narrow && !is_narrow(type)))
      return e;
    Exprs args;
    for (const Expr& operand : e->args) args.push_back(wide(operand));
    if (op == Op::Cast && e[0].type().is_half()) return ir::call("from_float16", type, args);
    if (op == Op::Cast && type.is_half())
      return narrow(type, ir::call("to_float16", ir::kUInt32, args));
    if (op == Op::Cast && !is_narrow(type)) return ir::cast(type, args[0]);
    if (op == Op::Cast || op == Op::Bitcast) {
      const bool keeps_bits = op == Op::Bitcast && !type.is_signed() && !e[0].type().is_signed();
      return keeps_bits ? narrow(type, args[0]) : wrapped(type, args[0]);
    }
    Expr value = op == Op::Call ? ir::call(e->name, is_narrow(type) ? wide_type(type) : type, args)
                                : ir::with_args(e, args);
    if (!is_narrow(type)) return value;
    const bool stays_in_range = op == Op::Select || op == Op::Guard || op == Op::Min ||
                                op == Op::Max || op == Op::BitAnd || op == Op::BitOr ||
                                op == Op::BitXor || op == Op::Shr;
    return stays_in_range ? narrow(type, value) : wrapped(type, value);
  }

  ir::BufferMap buffers_;
  ir::ExprMap variables_;
};

/// For a device without instructions for it, the routine that converts to or from float16.
ir::DeviceRoutine conversion(Kernel& kernel, const std::string& name) {
  const bool widens = name == "from_float16";
  const Expr given = ir::var("x", widens ? ir::kUInt32 : ir::kFloat32);
  const Expr value =
      widens ? ir::cast(ir::kFloat32, ir::bitcast(ir::kFloat16, ir::cast(ir::kUInt16, given)))
             : ir::cast(ir::kUInt32, ir::bitcast(ir::kUInt16, ir::cast(ir::kFloat16, given)));
  const Stmt lowered =
      Widener(kernel)(legalize(ir::statement(ir::Evaluate{value}), machine_of(kernel.profile)));
  return {name, {given}, ir::as<ir::Evaluate>(lowered)->value};
}

}  // namespace

void legalize_values(Kernel& kernel) {
  ir::DeviceFunction& function = kernel.function;
  Machine machine = machine_of(kernel.profile);
  machine.features.emplace_back("convert.float16");
  ir::Rewriter zeros([&](const Expr& e) { return without_zero_operand(e, machine); });
  function.body = ir::map_exprs(function.body, std::ref(zeros));
  function.body = legalize(function.body, machine, [&](const Expr& e) {
    return lower_math(e, machine, function.routines);
  });
  if (!machine.has("math")) {
    ir::Rewriter roundings(by_floor_and_ceil);
    function.body = ir::map_exprs(function.body, std::ref(roundings));
    for (ir::DeviceRoutine& routine : function.routines) routine.value = roundings(routine.value);
  }
  function.body = Widener(kernel)(function.body);
  if (kernel.profile.has("convert.float16")) return;
  const Exprs calls = ir::collect(ir::exprs_of(function.body), Op::Call);
  for (const std::string name : {"from_float16", "to_float16"}) {
    if (std::ranges::any_of(calls, [&](const Expr& call) { return call->name == name; }))
      function.routines.push_back(conversion(kernel, name));
  }
}

}  // namespace einforge::lower::device_passes
