#include "codegen/source/device/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/print.h"
#include "ir/queries.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace einforge::codegen::source {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Type;

std::string_view space_of(const ir::Buffer& buffer) {
  if (buffer->scope == ir::Scope::Global) return "global";
  return buffer->scope == ir::Scope::Tile ? "shared" : "local";
}

DeviceValues::DeviceValues(Table& table, Names& names, Lines& lines,
                           const ir::DeviceFunction& function,
                           std::function<void(const ir::Stmt&)> print)
    : TermPrinter(names, lines), table_(table), function_(function), print_(std::move(print)) {}

Type DeviceValues::concrete(Type type) const {
  if (type.is_handle()) fail("a device has no pointers to compute with");
  if (type.is_bool() && type.is_vector()) return ir::kInt32.with_lanes(type.lanes);
  return type.is_index() ? (function_.index_bits == 32 ? ir::kInt32 : ir::kInt64) : type;
}

Exprs DeviceValues::operands_of(const Expr& e) const {
  return e.op() == Op::Ramp ? Exprs{e[0]} : e->args;
}

bool DeviceValues::is_trivial(const Expr& e) const {
  const auto is_name = [&](const Expr& part) { return part->args.empty() || is_known(part); };
  if (e.op() == Op::Shuffle || e.op() == Op::Broadcast) return e->args.size() == 1 && is_name(e[0]);
  if (e.op() == Op::Load) return e->buffer->scope == ir::Scope::Register && is_name(e[0]);
  return e->args.empty();
}

std::string DeviceValues::declared_type(const Expr& e) {
  const bool is_assigned = e.op() == Op::Guard || e.op() == Op::Check || e.op() == Op::Intrinsic;
  return is_assigned ? type(e.type()) : table_.spell("constant", {concrete(e.type())});
}

DeviceValues::Term DeviceValues::spelled(std::string_view key, Type type, const Exprs& operands) {
  Filling filling{concrete(type)};
  filling.from = operands.empty() ? filling.type : concrete(operands[0].type());
  const std::string* row = table_.find(key, filling);
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string mark = fmt::format("${}", i);
    const size_t at = row != nullptr ? row->find(mark) : std::string::npos;
    if (at != std::string::npos && row->find(mark, at + 1) != std::string::npos)
      repeatable(operands[i]);
    const bool is_argument =
        at != std::string::npos && at > 1 && ((*row)[at - 1] == '(' || (*row)[at - 2] == ',') &&
        std::string_view(",)").find((*row)[at + 2]) != std::string_view::npos &&
        row->rfind(mark) == at;
    filling.operands.push_back(is_argument ? text(operands[i])
                                           : operand(operands[i], Binding::Atom));
  }
  std::string spelling = table_.spell(key, filling);
  const Binding binding = spelling.starts_with('(') ? Binding::Unary : Binding::Atom;
  return {std::move(spelling), binding};
}

DeviceValues::Term DeviceValues::infix(const Expr& e, std::string_view symbol, Binding binding) {
  Binding left = binding;
  auto right = static_cast<Binding>(static_cast<int>(binding) + 1);
  if (binding == Binding::Comparison) left = right;
  if (binding == Binding::Bits) left = right = Binding::Unary;
  if (binding == Binding::Logic) left = e[0].op() == e.op() ? binding : right;
  const std::string a = operand(e[0], left);
  return {fmt::format("{} {} {}", a, symbol, operand(e[1], right)), binding};
}

DeviceValues::Term DeviceValues::arithmetic(const Expr& e, std::string_view name,
                                            std::string_view symbol) {
  const std::string key = fmt::format("{}_{}", e->is_exact() ? "exact" : "wrap", name);
  if ((e->is_exact() || e.type().code == ir::TypeCode::Int) && table_.has(key, {e.type()}))
    return spelled(key, e.type(), e->args);
  if (e.op() == Op::Shl) return infix(e, symbol, Binding::Bits);
  return infix(e, symbol, e.op() == Op::Add || e.op() == Op::Sub ? Binding::Sum : Binding::Product);
}

DeviceValues::Term DeviceValues::literal(const Expr& e) {
  const Type type = concrete(e.type());
  if (type.is_bool()) return {e->integer != 0 ? "true" : "false"};
  if (type.bits < 32) return spelled("cast", type, {ir::constant(ir::kInt32, e->integer)});
  if (type.is_float() && std::isnan(e->real)) return spelled("nan", type, {});
  const int64_t whole = type.is_float() ? 0 : ir::wrap_to(type, e->integer);
  if (type.is_signed() && whole == ir::lowest(type)->integer)
    return {fmt::format("({} - 1)", table_.spell("literal", {type, {std::to_string(whole + 1)}}))};
  std::string digits;
  if (type.is_float() && std::isinf(e->real)) {
    digits = (e->real < 0 ? "-" : "") + table_.spell("infinity", {type});
  } else {
    digits = type.is_float()    ? float_digits(type, e->real)
             : type.is_signed() ? std::to_string(whole)
                                : std::to_string(static_cast<uint64_t>(whole));
    digits = table_.spell("literal", {type, {digits}});
  }
  const Binding binding = digits.starts_with('-') ? Binding::Unary : Binding::Atom;
  return {std::move(digits), binding};
}

DeviceValues::Term DeviceValues::call(const Expr& e) {
  std::string name = e->name;
  const bool is_routine =
      std::ranges::count(function_.routines, name, &ir::DeviceRoutine::name) > 0;
  const auto real =
      std::ranges::find_if(e->args, [](const Expr& arg) { return arg.type().is_float(); });
  const Type type = real != e->args.end() ? real->type() : e.type();
  if (is_routine) return apply(name, e->args);
  if (name.ends_with("_float16")) return spelled(name, e.type(), e->args);
  if (type == ir::kFloat32) name.pop_back();
  return from_libm(name, type, e->args);
}

DeviceValues::Term DeviceValues::from_libm(const std::string& name, Type type,
                                           const Exprs& operands) {
  if (table_.has(name, {type}) || !table_.has("libm", {type})) return spelled(name, type, operands);
  return apply(table_.spell("libm", {type, {name}}), operands);
}

DeviceValues::Term DeviceValues::apply(const std::string& function, const Exprs& operands) {
  std::vector<std::string> texts;
  for (const Expr& operand : operands) texts.push_back(text(operand));
  return {fmt::format("{}({})", function, fmt::join(texts, ", "))};
}

DeviceValues::Term DeviceValues::shuffle(const Expr& e) {
  const Type type = e.type();
  if (!type.is_vector()) {
    const int lane = e->picks[0];
    return {table_.spell(
        "lane", {e[0].type(),
                 {operand(e[0], Binding::Atom), std::to_string(lane), fmt::format("{:x}", lane)}})};
  }
  if (e.op() == Op::Broadcast && table_.has("splat", {type}))
    return spelled("splat", type, e->args);
  std::vector<std::string> lanes;
  for (int lane = 0; lane < type.lanes; ++lane)
    lanes.push_back(e.op() == Op::Broadcast ? repeatable(e[0]) : text(e[e->picks[lane]]));
  return {table_.spell("pack", {type, {fmt::format("{}", fmt::join(lanes, ", "))}})};
}

DeviceValues::Term DeviceValues::guard(const Expr& e) {
  const std::string condition = text(e[0]);
  // What a side shares with other code would be computed twice if it got its name in there.
  for (const size_t side : {1, 2}) {
    const Uses own = count_uses({e[side]});
    ir::visit({e[side]}, [&](const Expr& part) {
      if (part.op() == Op::Ramp) return true;  // It has no value: an access prints its start.
      const auto outer = uses().find(part);
      const bool is_shared = ir::is_pure(part) && outer != uses().end() && own.contains(part) &&
                             outer->second > own.at(part);
      if (is_shared) term(part);
      return !is_shared && !is_known(part);
    });
  }
  const bool has_default = ir::is_pure(e[2]);
  const std::string result = declare(e, has_default ? text(e[2]) : "");
  const auto assign = [&](const Expr& value) {
    in_block({value}, [&] { lines().add(fmt::format("{} = {};", result, whole(value))); });
  };
  lines().add(fmt::format("if ({}) {{", condition));
  assign(e[1]);
  if (!has_default) {
    lines().add("} else {");
    assign(e[2]);
  }
  lines().add("}");
  return {result};
}

DeviceValues::Term DeviceValues::check(const Expr& e) {
  const Expr index = ir::var("index");
  const Expr extent = ir::var("extent");
  const std::string result = declare(e, text(e[0]));
  name(index, result);
  name(extent, e[1]->has_load ? held(e[1]) : operand(e[1], Binding::Atom));
  const Expr is_outside = ir::is_const(e[1], ir::kAssertionExtent)
                              ? ir::boolean(true)
                              : ir::logical_or(ir::lt(index, ir::index(0)), ir::le(extent, index));
  lines().add(fmt::format("if ({}) {{", text(ir::logical_and(e[2], is_outside))));
  lines().add("// " + comment_text(e->name));
  print_(function_.report_fault(e->name, index, extent));
  lines().add(result + " = -1;");
  lines().add("}");
  return {result};
}

Filling DeviceValues::element(const ir::Buffer& buffer, const Expr& index, Type type) {
  std::string position = index.op() == Op::Const ? std::to_string(index->integer)
                                                 : text(index.op() == Op::Ramp ? index[0] : index);
  if (const Filling wide{concrete(ir::kIndex), {position}};
      table_.has("subscript", wide) && index.op() != Op::Const)
    position = table_.spell("subscript", wide);
  return {
      .type = concrete(type), .operands = {name_of(buffer), position}, .space = space_of(buffer)};
}

std::string DeviceValues::store(const ir::Store& write) {
  const Expr& index = write.indices[0];
  const Expr& value = write.value;
  Filling filling = element(write.buffer, index, value.type());
  const bool accumulates = index.op() != Op::Ramp && value.op() == Op::Add &&
                           value.type().is_float() && value[0] == ir::load(write.buffer, {index}) &&
                           !is_known(value);
  filling.operands.push_back(whole(accumulates ? value[1] : value));
  if (index.op() == Op::Ramp) return table_.spell("store_vector", filling);
  return fmt::format("{}[{}] {}= {}", filling.operands[0], filling.operands[1],
                     accumulates ? "+" : "", filling.operands[2]);
}

DeviceValues::Term DeviceValues::compute(const Expr& e) {
  const Type type = e.type();
  switch (e.op()) {
    case Op::Const: return literal(e);
    case Op::Load: {
      read(e->buffer);
      const Filling filling = element(e->buffer, e[0], type);
      if (e[0].op() == Op::Ramp) return {table_.spell("load_vector", filling), Binding::Unary};
      return {fmt::format("{}[{}]", filling.operands[0], filling.operands[1])};
    }
    case Op::Cast:
    case Op::Bitcast: {
      if (concrete(type) == concrete(e[0].type())) return term(e[0]);
      const bool keeps_bits = e.op() == Op::Bitcast && (type.is_float() || e[0].type().is_float());
      if (!keeps_bits || type.code == ir::TypeCode::UInt || e[0].type().code == ir::TypeCode::UInt)
        return spelled(keeps_bits ? "bitcast" : "cast", type, e->args);
      const Type word = type.with_code(ir::TypeCode::UInt);
      return compute(type.is_float() ? ir::bitcast(type, ir::cast(word, e[0]))
                                     : ir::cast(type, ir::bitcast(word, e[0])));
    }
    case Op::Add: return arithmetic(e, "add", "+");
    case Op::Sub: return arithmetic(e, "sub", "-");
    case Op::Mul: return arithmetic(e, "mul", "*");
    case Op::Div: return arithmetic(e, "div", "/");
    case Op::Shl: return arithmetic(e, "shl", "<<");
    case Op::FloorMod: return infix(e, "%", Binding::Product);
    case Op::Min: return spelled("min", type, e->args);
    case Op::Max: return spelled("max", type, e->args);
    case Op::Lt: return infix(e, "<", Binding::Comparison);
    case Op::Le: return infix(e, "<=", Binding::Comparison);
    case Op::Eq: return infix(e, "==", Binding::Comparison);
    case Op::Ne: return infix(e, "!=", Binding::Comparison);
    case Op::And: return infix(e, "&&", Binding::Logic);
    case Op::Or: return infix(e, "||", Binding::Logic);
    case Op::Not: return {'!' + operand(e[0], Binding::Atom), Binding::Unary};
    case Op::BitAnd: return infix(e, "&", Binding::Bits);
    case Op::BitOr: return infix(e, "|", Binding::Bits);
    case Op::BitXor: return infix(e, "^", Binding::Bits);
    case Op::Shr: return infix(e, ">>", Binding::Bits);
    case Op::Select: {
      const std::string condition = operand(e[0], Binding::Logic);
      const std::string chosen = operand(e[1], Binding::Logic);
      return {fmt::format("{} ? {} : {}", condition, chosen, operand(e[2], Binding::Logic)),
              Binding::Choice};
    }
    case Op::Guard: return guard(e);
    case Op::Check: return check(e);
    case Op::Math:
      if (type.is_integer())
        return type.is_signed() ? spelled("wrap_abs", type, e->args) : term(e[0]);
      return from_libm(
          e->math_fn() == ir::MathFn::Abs ? "fabs" : std::string(ir::to_string(e->math_fn())), type,
          e->args);
    case Op::Call: return call(e);
    case Op::Broadcast:
    case Op::Shuffle: return shuffle(e);
    case Op::Intrinsic: return {intrinsic(e)};
    case Op::Address:
    case Op::Data:
      fail("a device has no pointers to compute with, such as that to '{}'", e->buffer->name);
    default: internal_error(fmt::format("{} is not lowered for a device", ir::to_string(e)));
  }
}

}  // namespace einforge::codegen::source
