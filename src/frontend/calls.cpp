// The part of the Translator that deals with functions and methods.

#include <utility>

#include "externs/call.h"
#include "frontend/defines.h"
#include "frontend/externs.h"
#include "frontend/functions.h"
#include "frontend/translator.h"
#include "graph/defines.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

using ir::Expr;

/// The items of a list, or else the node itself.
std::vector<const Node*> one_or_many(const Node& node) {
  if (!node.is_sequence()) return {&node};
  std::vector<const Node*> items;
  items.reserve(node.children.size());
  for (const Node& child : node.children) items.push_back(&child);
  return items;
}

std::string unknown_function_hint(const std::string& name, const graph::Graph& graph) {
  if (name == "relu") return "; write max(x, 0)";
  if (name == "sum") return "; to sum over an axis, leave it off the left side and write '+=!'";
  if (name == "where") return "; write 'a if condition else b'";
  if (name == "argmax" || name == "argmin") return "; write '" + name + "=!' in place of '='";
  if (name == "range") return "; it belongs after 'where AXIS in'";
  std::vector<std::string> names = function_names();
  names.insert(names.end(), {"const", "alter", "f_op", "cumsum", "bitcast", "float", "print",
                             "extern", "check_index", "as_index"});
  for (std::string& registered : externs::names()) names.push_back(std::move(registered));
  for (const graph::Define& define : graph.defines) names.emplace_back(graph::name_of(define));
  return did_you_mean(name, names);
}

/// An int32 that is known before the kernel runs.
Value size_value(IndexRanges& ranges, const Expr& size) {
  if (const auto fixed = ir::as_int(size)) {
    return constant_value(Value(Number::whole(*fixed)).type(), *fixed);
  }
  if (size.op() == ir::Op::Var || ranges.fits_int32(size)) return Value(size);
  return Value(size, ir::cast(ir::kInt32, size));
}

Value exact_value(Arithmetic& arithmetic, const Value& value) {
  if (value.as_exact()) return value;
  if (value.number_type() != ir::kInt32)
    refuse("'as_index' needs int32, but has {}", value.dtype_name());
  return Value(arithmetic.as_index(value), value.expr);
}

}  // namespace

Value Translator::function(const Node& call) {
  const Node& callee = call[0];
  if (callee.kind != NodeKind::Name) {
    source_.fail(call.mark, "only a function can be called; is an operator missing?");
  }
  const std::string& name = callee.text;
  if (name == "const") return constant(call);
  if (name == "alter") return parameter(call);
  if (name == "print") return print(call);
  if (name == "check_index") return check(call);
  if (name == "as_index") {
    const Value value = translate(*bind_arguments(source_, call, name, {"value"}, 1)[0]);
    return at(call.mark, [&](Arithmetic& arithmetic) { return exact_value(arithmetic, value); });
  }
  if (name == "float") return real_literal(call);
  if (name == "cumsum") return cumsum(call, scope_.hidden_name(statement_.name() + ".cumsum"));
  if (name == "extern") {
    source_.fail(call.mark, "extern() is the whole right side of a statement with a plain '='");
  }
  if (name == "bitcast") {
    const auto given = bind_arguments(source_, call, name, {"value", "dtype"}, 2);
    return converted(*given[0], *given[1], true);
  }
  std::vector<const Node*> args;
  for (size_t i = 1; i < call.children.size(); ++i) args.push_back(&call[i]);
  if (name != "f_op") return named_call(callee, name, args, nullptr);
  if (args.empty()) source_.fail(call.mark, "f_op needs a function's name and its arguments");
  return named_call(call[1], text(call[1]), {args.begin() + 1, args.end()}, nullptr);
}

Value Translator::named_call(const Node& name, const std::string& text,
                             const std::vector<const Node*>& args, const Node* output) {
  const graph::Define* define = find_define(scope_.graph(), text);
  const bool is_extern = define == nullptr && !is_function(text);
  if (is_extern && !find_extern(scope_.graph(), text)) {
    source_.fail(name.span, "unknown function '{:.80}'{}", text,
                 scope_.find_tensor(text) != nullptr ? "; a tensor takes square brackets"
                                                     : unknown_function_hint(text, scope_.graph()));
  }
  if (is_extern && owner_ != nullptr) {
    source_.fail(name.span, "an extern cannot be part of a range; assign its results to a tensor");
  }
  std::vector<Value> values;
  values.reserve(args.size());
  for (const Node* arg : args) values.push_back(translate(*arg));
  const std::optional<ir::Type> result =
      output != nullptr ? std::optional(type(*output)) : std::nullopt;
  return at(name.span, [&](Arithmetic& arithmetic) {
    if (is_extern) return call_extern(arithmetic, scope_.graph(), text, values, result);
    return define != nullptr ? call_define(arithmetic, *define, values, result)
                             : call_function(arithmetic, text, values, result);
  });
}

Value Translator::method(const Node& call) {
  const std::string& name = call[0].text;
  const Node& receiver = call[0][0];
  if (name == "when") return when(call);
  if (name == "val") return size_of(call);
  if (name == "alter") return parameter(call);
  if (name == "cast" || name == "bitcast") {
    const auto given = bind_arguments(source_, call, name, {"dtype"}, 1);
    return converted(receiver, *given[0], name == "bitcast");
  }
  if (name == "call") {
    // `dtype` is the keyword's spelling in Antares 0.1.
    const auto given =
        bind_arguments(source_, call, name, {"name", "args", "output_dtype", "dtype"}, 1);
    std::vector<const Node*> args =
        given[1] != nullptr ? one_or_many(*given[1]) : std::vector<const Node*>();
    args.insert(args.begin(), &receiver);
    return named_call(*given[0], text(*given[0]), args, given[2] != nullptr ? given[2] : given[3]);
  }
  const Value value = translate(receiver);
  if (name == "up_cast") {
    bind_arguments(source_, call, name, {}, 0);
    return at(call.mark, [&](Arithmetic& arithmetic) {
      return arithmetic.cast(widened(value.number_type()), value);
    });
  }
  if (name == "dtype") source_.fail(call.mark, "expected a value here, not a dtype");
  source_.fail(call.mark, "unknown method '{}'{}", name,
               is_function(name) ? fmt::format("; it is a function, as in {}(x[P])", name)
                                 : did_you_mean(name, {"when", "call", "cast", "bitcast", "dtype",
                                                       "val", "up_cast", "alter"}));
}

Value Translator::when(const Node& call) {
  const size_t before_value = prints_.count();
  const Value value = translate(call[0][0]);
  const size_t after_value = prints_.count();
  const auto given = bind_arguments(source_, call, "when", {"conditions", "other", "merge_op"}, 2);
  const std::string merge = given[2] != nullptr ? text(*given[2]) : "all";
  if (merge != "all" && merge != "any") {
    source_.fail(given[2]->span, "merge_op is `all` or `any`, not `{:.80}`", merge);
  }
  Value merged(ir::boolean(merge == "all"));
  for (const Node* node : one_or_many(*given[0])) {
    const size_t before = prints_.count();
    const Value condition = translate(*node);
    prints_.restrict(before, prints_.count(), merged, merge == "all");
    at(node->span, [&](Arithmetic& arithmetic) {
      if (!condition.number_type().is_integer()) {
        refuse("a condition is a comparison or an integer, but this is {}", condition.dtype_name());
      }
      merged = arithmetic.binary(merge == "all" ? "&" : "|", merged, condition);
      check_depth(merged);
    });
  }
  const size_t before_other = prints_.count();
  const Value other = translate(*given[1]);
  prints_.restrict(before_value, after_value, merged, true);
  prints_.restrict(before_other, prints_.count(), merged, false);
  return at(call.mark,
            [&](Arithmetic& arithmetic) { return arithmetic.choose(merged.expr, value, other); });
}

Value Translator::print(const Node& call) {
  const Node& argument = *bind_arguments(source_, call, "print", {"value"}, 1)[0];
  if (owner_ != nullptr) source_.fail(call.mark, "print() cannot be part of a range");
  Value value = translate(argument);
  if (!scope_.prints()) return value;
  at(call.mark, [&](Arithmetic& arithmetic) {
    prints_.add(source_, argument.span, statement_.name(), arithmetic.as_element(value));
  });
  return value;
}

Value Translator::check(const Node& call) {
  const auto given =
      bind_arguments(source_, call, "check_index", {"index", "extent", "message"}, 3);
  const Value index = translate(*given[0]);
  const Value extent = translate(*given[1]);
  const std::string message = text(*given[2]);
  return at(call.mark, [&](Arithmetic& arithmetic) {
    const Expr position = arithmetic.as_index(index);
    const Expr end = arithmetic.as_index(extent);
    // A device goes on after a failure, so the result has to tell.
    const Expr checked = ir::check(position, end, message);
    return Value(ir::logical_and(ir::le(ir::index(0), checked), ir::lt(position, end)));
  });
}

Value Translator::size_of(const Node& call) {
  const Node& receiver = call[0][0];
  const auto given = bind_arguments(source_, call, "val", {"dim"}, 0);
  IndexRanges& ranges = arithmetic_.ranges();
  if (given[0] == nullptr) {
    const graph::Axis* axis = receiver.kind == NodeKind::Name ? find_axis(receiver.text) : nullptr;
    if (axis == nullptr) source_.fail(call.mark, "write AXIS.val() or tensor.val(dimension)");
    const Expr extent = axis->end - axis->begin;
    return size_value(ranges,
                      ranges.is_nonnegative(extent) ? extent : ir::max(extent, ir::index(0)));
  }
  const Value dim = translate(*given[0]);
  if (!dim.literal) source_.fail(given[0]->span, "a dimension's number must be a literal");
  const Expr size = scope_.dimension(receiver, *given[0], *dim.literal);
  const std::optional<int64_t> fixed = ir::as_int(size);
  return fixed ? Value(Number::whole(*fixed)) : size_value(ranges, size);
}

Value Translator::constant(const Node& call) {
  const auto given = bind_arguments(source_, call, "const", {"value", "dtype"}, 1);
  if (given[1] != nullptr) return converted(*given[0], *given[1], false);
  const Value value = translate(*given[0]);
  return at(call.mark, [&](Arithmetic& arithmetic) {
    return value.literal ? arithmetic.cast(value.type(), value) : value;
  });
}

Value Translator::parameter(const Node& call) {
  std::string name;
  Value value;
  if (call[0].kind == NodeKind::Attribute) {
    value = translate(call[0][0]);
    name = text(*bind_arguments(source_, call, "alter", {"name"}, 1)[0]);
  } else {
    const auto given = bind_arguments(source_, call, "alter", {"name", "dtype"}, 1);
    const std::string pair = text(*given[0]);
    const std::optional<ir::Type> wanted =
        given[1] != nullptr ? std::optional(type(*given[1])) : std::nullopt;
    at(given[0]->span, [&](Arithmetic& arithmetic) {
      const size_t colon = pair.find(':');
      if (colon == std::string::npos) refuse("write a name and a value, as in `gain:0.25`");
      name = trim(pair.substr(0, colon));
      value = Value(parse_number(trim(pair.substr(colon + 1))));
      if (wanted) value = arithmetic.cast(*wanted, value);
    });
  }
  return at(call.mark, [&](Arithmetic& arithmetic) {
    const Expr initial = arithmetic.as_element(value);
    if (initial.op() != ir::Op::Const) refuse("only a constant can be given a name with alter");
    return scope_.declare_scalar(name, initial);
  });
}

Value Translator::real_literal(const Node& call) {
  const Node& argument = *bind_arguments(source_, call, "float", {"literal"}, 1)[0];
  const Value value =
      argument.kind == NodeKind::String
          ? source_.locate(argument.span, [&] { return Value(parse_number(trim(argument.text))); })
          : translate(argument);
  if (!value.literal) {
    source_.fail(call.mark, "float() takes a literal; for a value, write .cast(`float32`)");
  }
  return Value(Number::fraction(value.literal->as_double()));
}

Value Translator::converted(const Node& value, const Node& dtype, bool keeps_bits) {
  Value original = translate(value);
  if (!original.custom.empty() && original.custom == text(dtype)) return original;
  const ir::Type wanted = type(dtype);
  return at(dtype.span, [&](Arithmetic& arithmetic) {
    if (!keeps_bits) return arithmetic.cast(wanted, original);
    if (wanted.bits != original.number_type().bits) {
      refuse("a bit cast keeps the width, so it cannot turn {} into {}", original.dtype_name(),
             to_string(wanted));
    }
    return Value(ir::bitcast(wanted, arithmetic.as_element(original)));
  });
}

std::string Translator::text(const Node& node) {
  if (node.kind == NodeKind::String) return node.text;
  if (node.kind != NodeKind::Call || node[0].kind != NodeKind::Attribute ||
      node[0].text != "dtype") {
    source_.fail(node.span, "expected a name in backticks here");
  }
  bind_arguments(source_, node, "dtype", {}, 0);
  const Node& receiver = node[0][0];
  const Tensor* tensor =
      receiver.kind == NodeKind::Name ? scope_.find_tensor(receiver.text) : nullptr;
  const size_t before = prints_.count();
  const Value value = tensor != nullptr
                          ? tensor->value_at(ir::Exprs(tensor->buffer->shape.size(), ir::index(0)))
                          : translate(receiver);
  prints_.drop(before);
  return source_.locate(node.mark, [&] { return value.dtype_name(); });
}

ir::Type Translator::type(const Node& node) {
  const std::string name = text(node);
  if (name == "bool") return ir::kBool;
  if (const std::optional<ir::Type> found = ir::type_named(name)) return *found;
  if (storage_type(name)) source_.fail(node.span, "nothing converts to the custom type {}", name);
  source_.fail(node.span, "{}", unknown_dtype_message(name));
}

}  // namespace einforge::frontend
