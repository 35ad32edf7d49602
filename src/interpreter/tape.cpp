#include "interpreter/tape.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "ir/calls.h"
#include "ir/dot.h"
#include "support/error.h"

namespace einforge::interpreter {
namespace {

using ir::Expr;
using ir::Op;

template <class Compute>
void fill(Column result, size_t count, const Compute& compute) {
  for (size_t lane = 0; lane < count; ++lane) result.cells[lane] = compute(lane);
}

Cell read_single(const std::byte* address) {
  float value = 0;
  std::memcpy(&value, address, sizeof value);
  // A conversion would turn a signalling NaN into a quiet one.
  return std::isnan(value) ? read_element(ir::kFloat32, address) : Cell{.real = value};
}

/// The operators that most of the time goes to, without a call for each lane.
bool fill_quickly(Op op, ir::Type type, Column result, Column a, Column b, size_t count) {
  const auto singles = [&](auto compute) {
    fill(result, count, [&](size_t lane) {
      return Cell{.real = static_cast<float>(compute(a[lane].real, b[lane].real))};
    });
    return true;
  };
  const auto indices = [&](auto compute) {
    fill(result, count, [&](size_t lane) {
      return Cell{.integer = static_cast<int64_t>(compute(static_cast<uint64_t>(a[lane].integer),
                                                          static_cast<uint64_t>(b[lane].integer)))};
    });
    return true;
  };
  if (type != ir::kFloat32 && type != ir::kIndex) return false;
  const auto either = [&](auto compute) {
    return type == ir::kFloat32 ? singles(compute) : indices(compute);
  };
  if (op == Op::Add) return either(std::plus{});
  if (op == Op::Sub) return either(std::minus{});
  return op == Op::Mul && either(std::multiplies{});
}

}  // namespace

void fail_out_of_range(const Tensor& tensor, size_t dim, int64_t index) {
  fail("a subscript is out of range in dimension {} of '{}' (index {}, extent {})", dim,
       tensor.name, index, tensor.shape[dim]);
}

ExternValue to_extern(ir::Type type, Cell cell) {
  return type.is_float() ? ExternValue(cell.real) : ExternValue(cell.integer);
}

Tape::Tape(const ir::Exprs& roots, const Environment& environment) : lanes_(environment.lanes) {
  Region whole{.active = allocate(false)};
  whole.active[0].integer = 1;
  for (const Expr& root : roots) results_.push_back(compile(root, whole, environment));
}

Column Tape::allocate(bool varies) {
  return {storage_.emplace_back(varies ? lanes_ : 1).data(), varies ? 1U : 0U};
}

Column Tape::add(Step step) {
  step.result = allocate(step.active.step != 0 ||
                         std::ranges::any_of(step.operands, [](Column c) { return c.step != 0; }));
  return steps_.emplace_back(std::move(step)).result;
}

Column Tape::compile(const Expr& e, Region& region, const Environment& environment) {
  if (e.op() == Op::Var) return environment.variables.at(e);
  for (const Region* outer = &region; outer != nullptr; outer = outer->parent) {
    if (const auto known = outer->done.find(e); known != outer->done.end()) return known->second;
  }
  if (e.op() == Op::Dot) return region.done[e] = compile(ir::expand_dot(e), region, environment);
  if (e.op() == Op::Const) {
    const Column constant = allocate(false);
    constant[0] = e.type().is_float() ? Cell{.real = e->real} : Cell{.integer = e->integer};
    return region.done[e] = constant;
  }
  Step step{.op = e.op(), .source = e};
  for (size_t i = 0; i < e->args.size(); ++i) {
    step.operands.push_back(e.op() == Op::Guard && i > 0
                                ? compile_side(e, step.operands[0], i, region, environment)
                                : compile(e[i], region, environment));
  }
  if (e.op() == Op::Load || e.op() == Op::Check) step.active = region.active;
  if (e.op() == Op::Load) step.tensor = &environment.tensors.at(e->buffer);
  if (ir::is_extern_call(e)) {
    step.active = region.active;
    step.site = std::make_shared<externs::Site>(e, environment.callees);
  } else if (e.op() == Op::Call) {
    step.function = link_call(e);
  }
  return region.done[e] = add(std::move(step));
}

// What can fail heeds its active lanes, so the rest of a side may run in those that do not take it.
Column Tape::compile_side(const Expr& guard, Column condition, size_t side, const Region& region,
                          const Environment& environment) {
  if (side == 2) condition = add({.op = Op::Not, .source = guard, .operands = {condition}});
  Region inner{&region,
               add({.op = Op::And, .source = guard, .operands = {region.active, condition}})};
  return compile(guard[side], inner, environment);
}

void Tape::run(size_t count) const {
  for (const Step& step : steps_) execute(step, step.result.step != 0 ? count : 1);
}

void Tape::load(const Step& step, size_t count) {
  const Tensor& tensor = *step.tensor;
  const auto width = static_cast<size_t>(tensor.type.bytes());
  const auto read_with = [&](const auto& read) {
    fill(step.result, count, [&](size_t lane) {
      if (step.active[lane].integer == 0) return Cell{};
      return read(tensor.data + (checked_offset(tensor, step.operands.data(), lane) * width));
    });
  };
  if (tensor.type == ir::kFloat32) {
    read_with([](const std::byte* address) { return read_single(address); });
  } else {
    read_with([&](const std::byte* address) { return read_element(tensor.type, address); });
  }
}

void Tape::call_extern(const Step& step, size_t count) {
  const Expr& call = step.source;
  std::vector<ExternValue> values(step.operands.size() - 1);
  fill(step.result, count, [&](size_t lane) {
    if (step.active[lane].integer == 0 || step.operands.back()[lane].integer == 0) return Cell{};
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = to_extern(call[i].type(), step.operands[i][lane]);
    }
    const ExternValue result = step.site->evaluate(values);
    return call.type().is_float() ? Cell{.real = std::get<double>(result)}
                                  : Cell{.integer = std::get<int64_t>(result)};
  });
}

void Tape::execute(const Step& step, size_t count) {
  if (step.op == Op::Load || step.site) {
    (step.site ? call_extern : load)(step, count);
    return;
  }
  const Expr& e = step.source;
  const ir::Type from = e[0].type();
  const Column a = step.operands.front();
  const Column b = step.operands[std::min<size_t>(1, step.operands.size() - 1)];
  const Column c = step.operands.back();
  const auto each = [&](const auto& compute) { fill(step.result, count, compute); };
  switch (step.op) {
    case Op::Cast: each([&](size_t i) { return convert(e.type(), from, a[i]); }); break;
    case Op::Bitcast: each([&](size_t i) { return reinterpret(e.type(), from, a[i]); }); break;
    case Op::Not: each([&](size_t i) { return Cell{.integer = 1 - a[i].integer}; }); break;
    case Op::Select:
    case Op::Guard: each([&](size_t i) { return a[i].integer != 0 ? b[i] : c[i]; }); break;
    case Op::Math:
      each([&](size_t i) { return apply(e->math_fn(), from, a[i], b[i], c[i]); });
      break;
    case Op::Call:
      each([&](size_t i) {
        const Cell result = step.function.caller(step.function.symbol, a[i], b[i]);
        return e.type().is_half() ? Cell{.real = rounded(e.type(), result.real)} : result;
      });
      break;
    case Op::Check:
      each([&](size_t i) {
        const int64_t index = a[i].integer;
        if (step.active[i].integer != 0 && c[i].integer != 0 &&
            (index < 0 || index >= b[i].integer)) {
          fail("{} (index {}, extent {})", e->name, index, b[i].integer);
        }
        return a[i];
      });
      break;
    default:
      if (fill_quickly(step.op, from, step.result, a, b, count)) break;
      each([&](size_t i) { return apply(step.op, from, a[i], b[i]); });
  }
}

}  // namespace einforge::interpreter
