#include "codegen/source/expressions.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "codegen/source/fit_vectors.h"
#include "support/error.h"

namespace einforge::codegen::source {
namespace {

using ir::Expr;
using ir::Op;

/// Longer text gets a line of its own.
constexpr size_t kLongest = 60;

Expr mask_of(const Expr& load) { return load.op() == Op::MaskedLoad ? load[1] : Expr(); }

bool is_register(const Expr& e) { return e->buffer && e->buffer->scope == ir::Scope::Register; }

}  // namespace

ExprPrinter::ExprPrinter(Prelude& prelude, Names& names, Lines& lines,
                         std::vector<std::string> messages)
    : prelude_(prelude), names_(names), lines_(lines), messages_(std::move(messages)) {}

void ExprPrinter::name(const Expr& e, std::string text) {
  known_[e] = {std::move(text), 0};
  in_order_.push_back(e);
}

void ExprPrinter::finish_streams() {
  if (!streamed_.empty()) lines_.add(prelude_.helper("finish_streams", ir::kBool) + "();");
}

ir::Exprs ExprPrinter::access_operands(const Expr& index, const Expr& mask) {
  const Address address = Address::of(index, mask);
  ir::Exprs operands{address.base, address.stride, address.offsets, mask};
  std::erase(operands, Expr());
  return operands;
}

void ExprPrinter::in_block(const ir::Exprs& roots, const std::function<void()>& print) {
  std::unordered_map<Expr, int> uses;
  for (ir::Exprs pending = roots; !pending.empty();) {
    const Expr e = std::move(pending.back());
    pending.pop_back();
    // A Broadcast is printed afresh each time, and its scalar with it.
    if (++uses[e] > 1 && e.op() != Op::Broadcast) continue;
    const ir::Exprs operands = e->buffer ? access_operands(e[0], mask_of(e)) : e->args;
    pending.insert(pending.end(), operands.begin(), operands.end());
  }
  std::swap(uses, uses_);
  const size_t before = in_order_.size();
  print();
  for (; in_order_.size() > before; in_order_.pop_back()) known_.erase(in_order_.back());
  std::swap(uses, uses_);
}

ExprPrinter::BufferSet ExprPrinter::set_of(const ir::Buffer& buffer) {
  return BufferSet{1}
         << (buffer_numbers_.try_emplace(buffer, buffer_numbers_.size()).first->second % 64);
}

void ExprPrinter::forget_readers_of(const ir::Buffer& written) {
  const BufferSet changed = written ? set_of(written) : ~BufferSet{0};
  std::erase_if(readers_, [&](const Expr& e) {
    const auto found = known_.find(e);
    if (found != known_.end() && (found->second.reads & changed) == 0) return false;
    known_.erase(e);
    return true;
  });
}

ir::Type ExprPrinter::printed_type(const Expr& e) const {
  const ir::Type type = e.type();
  if (!type.is_bool() || !type.is_vector()) return type;
  return {ir::TypeCode::Int, static_cast<uint16_t>(mask_bits(e)), type.lanes};
}

bool ExprPrinter::is_trivial(const Expr& e) const {
  if (e.op() == Op::Add && e.type() == ir::kIndex) {
    return known_.contains(e[0]) && e[1].op() == Op::Const;
  }
  return e->args.empty() || e.op() == Op::Broadcast || is_register(e);
}

std::string ExprPrinter::declare(const Expr& e, std::string_view value) {
  // Clang refuses a choice between a vector and the shuffle of a const one.
  const bool is_const = !e.type().is_vector() && e.op() != Op::Guard;
  std::string_view stem = e.type().is_bool() ? "on" : "v";
  if (e.type().is_index()) stem = "at";
  std::string name = names_.take(fmt::format("{}{}", stem, temporaries_++));
  lines_.add(fmt::format("{}{} {} = {};", is_const ? "const " : "", prelude_.type(printed_type(e)),
                         name, value));
  return name;
}

ExprPrinter::Term ExprPrinter::term(const Expr& e, Naming naming) {
  if (const auto found = known_.find(e); found != known_.end()) {
    reads_ |= found->second.reads;
    return {found->second.name};
  }
  const BufferSet outer_reads = std::exchange(reads_, 0);
  Term result = compute(e);
  const bool is_named = e.op() == Op::Guard || e.op() == Op::Check;
  const auto uses = uses_.find(e);
  const bool is_shared = uses != uses_.end() && uses->second > 1;
  const bool is_long = naming != Naming::IfShared && result.text.size() > kLongest;
  const bool deserves_name = !is_trivial(e) && (is_shared || is_long);
  if (is_named || deserves_name || (naming == Naming::Always && e.op() != Op::Const)) {
    if (!is_named) result = {declare(e, result.text)};
    known_[e] = {result.text, reads_};
    in_order_.push_back(e);
    if (reads_ != 0) readers_.push_back(e);
  }
  reads_ |= outer_reads;
  return result;
}

std::string ExprPrinter::held(const Expr& e) {
  const bool is_spread = e.op() == Op::Broadcast;
  if (is_spread) held(e[0]);
  return term(e, is_spread ? Naming::IfShared : Naming::Always).text;
}

ExprPrinter::Term ExprPrinter::guard(const Expr& e) {
  const ir::Type type = e.type();
  std::string condition = held(e[0]);
  std::string any = condition;
  if (e[0].type().is_vector()) {
    any = fmt::format("{}({})", prelude_.helper("any", mask_type(type)), condition);
  }
  const std::string result = declare(e, text(e[2]));
  lines_.add(fmt::format("if ({}) {{", prelude_.fill(prelude_.dialect().unlikely, type, {any})));
  in_block({e[1]}, [&] {
    const std::string rare = operand(e[1], Binding::Logic);
    lines_.add(e[0].type().is_vector()
                   ? fmt::format("{0} = {1} ? {2} : {0};", result, condition, rare)
                   : fmt::format("{} = {};", result, rare));
  });
  lines_.add("}");
  return {result};
}

ExprPrinter::Term ExprPrinter::check(const Expr& e) {
  const ir::Type type = e.type();
  Term index{held(e[0])};
  held(e[1]);
  const Expr outside = ir::logical_and(
      e[2], ir::logical_or(ir::lt(e[0], ir::constant(type, 0)), ir::le(e[1], e[0])));
  std::string failed;
  std::vector<std::string> culprit{index.text, text(e[1])};
  if (type.is_vector()) {
    if (outside.op() != Op::Broadcast) held(outside);
    const std::string lanes = mask(outside, type, Binding::Logic);
    failed = fmt::format("{}({})", prelude_.helper("any", type), lanes);
    culprit.push_back(lanes);
  } else {
    failed = text(outside);
  }
  const auto position = std::ranges::find(messages_, e->name) - messages_.begin();
  ensure(position < std::ssize(messages_), "each check has its message");
  lines_.add(fmt::format("if ({}) {{", prelude_.fill(prelude_.dialect().unlikely, type, {failed})));
  lines_.add("// " + comment_text(e->name));
  finish_streams();
  lines_.add(fmt::format("return {}(fault, {}, {});",
                         prelude_.helper(type.is_vector() ? "fail_lane" : "fail", type),
                         position + 1, fmt::join(culprit, ", ")));
  lines_.add("}");
  if (e[0].op() == Op::Const) index.text = typed(e[0]);
  return index;
}

std::string ExprPrinter::repeatable(const Expr& e) { return is_trivial(e) ? text(e) : held(e); }

std::string ExprPrinter::pointer(const ir::Buffer& buffer, const Expr& index) {
  const std::string& name = buffers_.at(buffer);
  return ir::is_const(index, 0) ? name : fmt::format("&{}[{}]", name, text(index));
}

std::string ExprPrinter::access(std::string_view verb, const ir::Buffer& buffer,
                                const Address& address, ir::Type type, const Expr& value,
                                const Expr& mask) {
  std::string helper(verb);
  std::vector<std::string> args{pointer(buffer, address.base)};
  std::optional<ir::Type> second;
  if (address.offsets) {
    helper = value ? "scatter" : "gather";
    second = address.offsets.type();
    args.push_back(text(address.offsets));
  } else if (!address.is_contiguous()) {
    helper += "_strided";
    args.push_back(text(address.stride));
  } else if (value && !mask && streamed_.contains(buffer) && type.bytes() * type.lanes >= 16) {
    helper = "stream";
  }
  if (value) args.push_back(text(value));
  if (mask && mask.type().is_vector()) {
    helper += "_masked";
    args.push_back(this->mask(mask, type, Binding::Choice));
  }
  return fmt::format("{}({})", prelude_.helper(helper, type, second), fmt::join(args, ", "));
}

/// One of the few vectors that each row of a register tile uses. When the tile leaves no register
/// spare, GCC would load it again for every row.
bool ExprPrinter::is_tile_operand(const Expr& load) const {
  const auto is_reused = [](const auto& entry) {
    const auto& [e, count] = entry;
    return count > 2 && e.op() == Op::Load && e[0].type().is_vector();
  };
  const auto found = uses_.find(load);
  if (found == uses_.end() || !is_reused(*found)) return false;
  // The steps of a product use their operands equally often, and one step's at a time.
  const bool is_product = std::ranges::all_of(
      uses_, [&](const auto& use) { return !is_reused(use) || use.second == found->second; });
  return std::ranges::count_if(uses_, is_reused) <=
         prelude_.machine().vector_registers / (is_product ? 1 : 4);
}

ExprPrinter::Term ExprPrinter::load(const Expr& e) {
  reads_ |= set_of(e->buffer);
  const Expr mask = mask_of(e);
  std::string value = e[0].type().is_vector()
                          ? access("load", e->buffer, Address::of(e[0], mask), e.type(), {}, mask)
                          : fmt::format("{}[{}]", buffers_.at(e->buffer), text(e[0]));
  if (is_tile_operand(e)) {
    return {fmt::format("{}({})", prelude_.helper("in_register", e.type()), value)};
  }
  if (!mask || mask.type().is_vector()) return {std::move(value)};
  return {fmt::format("{} ? {} : {}{{}}", operand(mask, Binding::Logic), value,
                      prelude_.type(e.type())),
          Binding::Choice};
}

std::string ExprPrinter::store(const ir::Buffer& buffer, const Expr& index, const Expr& value,
                               const Expr& mask) {
  if (index.type().is_vector()) {
    return access("store", buffer, Address::of(index, mask), value.type(), value, mask);
  }
  const std::string place = fmt::format("{}[{}]", buffers_.at(buffer), text(index));
  const bool accumulates = value.op() == Op::Add && value.type().is_float() &&
                           value[0] == ir::load(buffer, {index}) && !known_.contains(value);
  if (accumulates) return fmt::format("{} += {}", place, operand_beside(value[1], value[0], {}));
  return fmt::format("{} = {}", place, term(value, Naming::IfShared).text);
}

}  // namespace einforge::codegen::source
