#include "frontend/tvmscript/object.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "frontend/source.h"
#include "frontend/tvmscript/limits.h"
#include "frontend/tvmscript/names.h"
#include "frontend/value.h"
#include "support/numbers.h"
#include "support/overloaded.h"
#include "support/suggest.h"

namespace einforge::frontend::tvmscript {
namespace {

using ir::Type;

constexpr auto kDtypes = std::to_array<Type>({ir::kFloat32,
                                              ir::kFloat64,
                                              ir::kFloat16,
                                              ir::kBFloat16,
                                              ir::kInt8,
                                              ir::kInt16,
                                              ir::kInt32,
                                              ir::kInt64,
                                              ir::kUInt8,
                                              ir::kUInt16,
                                              ir::kUInt32,
                                              ir::kUInt64,
                                              ir::kBool,
                                              ir::kHandle,
                                              ir::kIndex,
                                              Type{ir::TypeCode::Int, 1},
                                              Type{ir::TypeCode::Int, 2},
                                              Type{ir::TypeCode::Int, 4},
                                              Type{ir::TypeCode::UInt, 1},
                                              Type{ir::TypeCode::UInt, 2},
                                              Type{ir::TypeCode::UInt, 4}});

void count_part(Object& whole, const Object& part) {
  whole.weight += part.weight;
  whole.depth = std::max(whole.depth, part.depth + 1);
  if (whole.weight > kMaxItems) refuse("a list may hold at most {} items", kMaxItems);
  if (whole.depth > kMaxListDepth) refuse("lists may be nested at most {} deep", kMaxListDepth);
}

Objects range_items(const Call& range) {
  const Objects given = range.bind({"start", "stop", "step"}, 1);
  const bool from_zero = given[1].is_none();
  const int64_t stop = given[from_zero ? 0 : 1].whole();
  const int64_t step = given[2].is_none() ? 1 : given[2].whole();
  if (step == 0) refuse("a range's step cannot be 0");
  Objects items;
  for (WideInt i = from_zero ? 0 : given[0].whole(); step > 0 ? i < stop : i > stop; i += step) {
    if (items.size() == kMaxItems) refuse("a list may hold at most {} items", kMaxItems);
    items.push_back({Scalar::of(Number::whole(i))});
  }
  return items;
}

/// A dict becomes its keys and values in turn, and a buffer its name.
ir::Annotation annotation_of(const Object& value) {
  if (const auto* text = value.get<std::string>()) return {*text};
  if (value.is_none()) return {std::string("None")};
  if (const auto* ref = value.get<BufferRef>()) return {ref->buffer->name};
  if (const Call* target = value.construct("T.target")) {
    return annotation_of(target->bind({"target", "host"}, 1)[0]);
  }
  if (const auto* list = value.get<List>()) {
    std::vector<ir::Annotation> items;
    for (const Object& item : *list->items) items.push_back(annotation_of(item));
    return {std::move(items)};
  }
  const Number number = value.number();
  if (value.scalar().type.is_bool()) return {number.is_true()};
  return number.is_real ? ir::Annotation{number.real} : ir::Annotation{value.whole()};
}

}  // namespace

std::optional<Type> dtype_named(std::string_view name) {
  if (name.empty() || name == "void") return ir::kHandle;
  if (name == "int" || name == "float") return name == "int" ? ir::kInt32 : ir::kFloat32;
  for (const Type type : kDtypes) {
    const std::string element = to_string(type);
    if (name == element) return type;
    if (!name.starts_with(element + "x")) continue;
    const int lanes = exact_number<int>(name.substr(element.size() + 1)).value_or(0);
    if (lanes > 0 && lanes <= kMaxLanes) return type.with_lanes(lanes);
  }
  return std::nullopt;
}

BufferRef BufferRef::of(const ir::Buffer& buffer, Type width) {
  return {buffer, ir::strides_of(buffer), ir::offset_of(buffer), width};
}

Object Object::list(Objects items, bool is_dict) {
  Object list;
  for (const Object& item : items) count_part(list, item);
  list.value = List{std::make_shared<const Objects>(std::move(items)), is_dict};
  return list;
}

Object Object::deferred(Call call) {
  Object construct;
  for (const Object& argument : call.positional) count_part(construct, argument);
  for (const auto& keyword : call.keywords) count_part(construct, keyword.second);
  construct.value = std::make_shared<const Call>(std::move(call));
  return construct;
}

const Call* Object::construct(std::string_view name) const {
  const auto* call = get<Construct>();
  return call != nullptr && (*call)->name == name ? call->get() : nullptr;
}

std::string Object::describe() const {
  using Text = std::string;
  return std::visit(
      Overloaded{
          [](std::monostate) -> Text { return "None"; },
          [](bool truth) -> Text { return truth ? "True" : "False"; },
          [](const Scalar& x) {
            return x.literal ? to_string(*x.literal) : "a value of type " + to_string(x.type);
          },
          [](const Text& text) { return fmt::format("the string \"{:.40}\"", text); },
          [](const List& list) -> Text { return list.is_dict ? "a dict" : "a list"; },
          [](const Path& path) { return path.name; },
          [](const BufferRef& ref) { return fmt::format("the buffer '{}'", ref.buffer->name); },
          [](const Access& part) { return fmt::format("a part of '{}'", part.ref.buffer->name); },
          [](const Construct& call) { return call->name + "(...)"; },
          [](const Method& method) { return fmt::format("the method '{}'", method.name); },
          [](Function*) -> Text { return "a function"; },
          [](const Scope*) -> Text { return "a class"; },
      },
      value);
}

void Object::mismatch(std::string_view expected) const {
  refuse("expected {}, but found {}", expected, describe());
}

Scalar Object::scalar() const {
  if (const auto* scalar = get<Scalar>()) return *scalar;
  if (const auto* truth = get<bool>()) return Scalar::of(ir::boolean(*truth));
  const auto* access = get<Access>();
  if (access == nullptr) mismatch("a value");
  if (access->lanes == 0) {
    refuse("this part of '{}' is no value: a vector has one slice, of a constant length up to {}",
           access->ref.buffer->name, kMaxLanes);
  }
  return Scalar::of(ir::load(access->ref.buffer, access->indices), ir::kInt64, access->lanes);
}

Scalar Object::single() const {
  Scalar result = scalar();
  if (result.lanes > 1) refuse("expected one value, but found a vector of {}", result.lanes);
  return result;
}

ir::Expr Object::pointer() const {
  if (const auto* ref = get<BufferRef>()) return ir::data(ref->buffer);
  const auto* scalar = get<Scalar>();
  if (scalar == nullptr || !scalar->type.is_handle() || scalar->lanes > 1) mismatch("a pointer");
  return scalar->data;
}

ir::Expr Object::symbol() const {
  const auto* scalar = get<Scalar>();
  if (scalar == nullptr || scalar->expr().op() != ir::Op::Var) mismatch("a variable");
  return scalar->expr();
}

Number Object::number() const {
  const std::optional<Number> known = is_value() ? scalar().constant() : std::nullopt;
  if (!known) mismatch("a constant number");
  return *known;
}

int64_t Object::whole() const {
  const std::optional<Number> known = is_value() ? scalar().constant() : std::nullopt;
  if (!known || known->is_real || !holds(ir::kInt64, *known)) mismatch("a constant integer");
  return static_cast<int64_t>(known->integer);
}

std::optional<bool> Object::truth() const {
  if (const auto* text = get<std::string>()) return !text->empty();
  if (const auto* list = get<List>()) return !list->items->empty();
  if (get<Construct>() != nullptr || get<Path>() != nullptr) mismatch("a condition");
  if (!is_value()) return !is_none();
  const std::optional<Number> known = scalar().constant();
  return known ? std::optional(known->is_true()) : std::nullopt;
}

const std::string& Object::string() const {
  const auto* text = get<std::string>();
  if (text == nullptr) mismatch("a string");
  return *text;
}

std::string Object::text() const {
  if (is_none() || get<bool>() != nullptr) return describe();
  return is_value() ? to_string(number()) : string();
}

Type Object::type() const {
  const auto* path = get<Path>();
  if (path != nullptr ? !path->name.starts_with("T.") : get<std::string>() == nullptr) {
    mismatch("a dtype");
  }
  const std::string name = path != nullptr ? path->name.substr(2) : string();
  if (const std::optional<Type> type = dtype_named(name)) return *type;
  std::vector<std::string> names;
  for (const Type type : kDtypes) names.push_back(to_string(type));
  refuse("unknown dtype '{:.40}'{}", name, did_you_mean(name, names));
}

Objects Object::items() const {
  if (const Call* range = construct("range")) return range_items(*range);
  const auto* list = get<List>();
  if (list == nullptr || list->is_dict) mismatch("a list");
  return *list->items;
}

Objects Object::one_or_many() const { return get<List>() != nullptr ? items() : Objects{*this}; }

const Objects& Object::entries() const {
  const auto* list = get<List>();
  if (list == nullptr || !list->is_dict) mismatch("a dict");
  return *list->items;
}

ir::Annotations Object::annotations() const {
  ir::Annotations all;
  for (size_t i = 0; !is_none() && i < entries().size(); i += 2) {
    const Object& value = entries()[i + 1];
    if (!value.is_none()) all[attribute_name(entries()[i].string())] = annotation_of(value);
  }
  return all;
}

const BufferRef& Object::buffer() const {
  const auto* ref = get<BufferRef>();
  if (ref == nullptr) mismatch("a buffer");
  return *ref;
}

ir::Region Object::region() const {
  if (const auto* ref = get<BufferRef>()) return ir::Region::whole(ref->buffer);
  const auto* access = get<Access>();
  if (access == nullptr) mismatch("a region such as A[i, 0:16]");
  if (access->slices.size() != access->indices.size()) {
    refuse("a region of '{}' cannot have a step", access->ref.buffer->name);
  }
  return {access->ref.buffer, access->slices};
}

Objects Call::bind(const std::vector<std::string>& parameters, size_t required) const {
  const auto usage = [&] { return fmt::format("{}({})", name, fmt::join(parameters, ", ")); };
  if (positional.size() > parameters.size()) refuse("too many arguments for {}", usage());
  Objects bound = positional;
  std::vector<bool> is_given(bound.size(), true);
  bound.resize(parameters.size());
  is_given.resize(parameters.size());
  for (const auto& [keyword, value] : keywords) {
    const size_t position = std::ranges::find(parameters, keyword) - parameters.begin();
    if (position == parameters.size()) {
      refuse("{} has no argument '{}'{}", usage(), keyword, did_you_mean(keyword, parameters));
    }
    if (is_given[position]) refuse("'{}' is given twice", keyword);
    is_given[position] = true;
    bound[position] = value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!is_given[i]) refuse("{} needs '{}'", usage(), parameters[i]);
  }
  return bound;
}

Object Call::take(std::string_view keyword) {
  const auto found = std::ranges::find(keywords, keyword, &std::pair<std::string, Object>::first);
  if (found == keywords.end()) return {};
  Object value = std::move(found->second);
  keywords.erase(found);
  return value;
}

const Objects& Call::only_positional(size_t least) const {
  if (!keywords.empty()) refuse("{} has no argument '{}'", name, keywords[0].first);
  if (positional.size() < least) {
    refuse("{} needs at least {} argument(s), but has {}", name, least, positional.size());
  }
  return positional;
}

}  // namespace einforge::frontend::tvmscript
