#include "ops/schema.h"

#include <algorithm>
#include <array>
#include <string>
#include <unordered_map>
#include <utility>

#include "frontend/limits.h"
#include "ops/definitions/families.h"
#include "support/error.h"
#include "support/limits.h"
#include "support/suggest.h"

namespace einforge::ops {
namespace {

Word parse_word(std::string_view text) {
  if (text == "*") return {kRows, true, true, 16};
  Word word;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    word.sample = std::stoll(std::string(text.substr(colon + 1)));
    text = text.substr(0, colon);
  }
  word.varies = text.starts_with('~');
  word.is_group = text.ends_with('+');
  text.remove_prefix(word.varies ? 1 : 0);
  text.remove_suffix(word.is_group ? 1 : 0);
  word.name = text == "." ? "" : text;
  return word;
}

Parameter shaped(std::string_view name, Kind kind, std::string_view dims) {
  Parameter parameter{name, kind};
  while (!dims.empty()) {
    const std::string_view word = dims.substr(0, dims.find(' '));
    dims.remove_prefix(std::min(word.size() + 1, dims.size()));
    if (word.starts_with('@')) {
      parameter.along = {word == "@" ? name : "", word == "@", false, 1024};
    } else {
      parameter.dims.push_back(parse_word(word));
    }
  }
  return parameter;
}

template <class Value>
Parameter setting(std::string_view name, Kind kind, std::optional<Value> fallback) {
  Parameter parameter{name, kind};
  if (fallback) parameter.fallback = std::move(*fallback);
  return parameter;
}

/// Turns `value` into the parameter's kind, if it can stand for that.
bool convert(Kind kind, Arg::Value& value) {
  const auto* whole = std::get_if<int64_t>(&value);
  switch (kind) {
    case Kind::Tensor: return std::holds_alternative<DLTensor>(value);
    case Kind::Tensors: return std::holds_alternative<std::vector<DLTensor>>(value);
    case Kind::Number:
      return whole != nullptr || std::holds_alternative<double>(value) ||
             std::holds_alternative<DLTensor>(value);
    case Kind::Size: return whole != nullptr && *whole >= 0 && *whole <= kMaxExtent;
    case Kind::Integer: return whole != nullptr;
    case Kind::Flag: return whole != nullptr && (*whole == 0 || *whole == 1);
    case Kind::Integers:
      if (whole != nullptr) value = std::vector{*whole};
      return std::holds_alternative<std::vector<int64_t>>(value);
    case Kind::Real:
      if (whole != nullptr) value = static_cast<double>(*whole);
      return std::holds_alternative<double>(value);
    case Kind::Text: return std::holds_alternative<std::string>(value);
  }
  return false;
}

[[noreturn]] void refuse_kind(const Parameter& parameter, const Arg::Value& value) {
  constexpr auto kKinds = std::to_array(
      {"a tensor", "a list of one or more tensors", "a tensor or a number", "a size of 0 or more",
       "an integer", "an integer or a list of them", "a number", "True or False", "a string"});
  constexpr auto kValues = std::to_array(
      {"none", "a tensor", "", "a float", "a string", "a list of integers", "a list of tensors"});
  const auto* whole = std::get_if<int64_t>(&value);
  fail("'{}': expected {}, got {}", parameter.name, kKinds.at(static_cast<size_t>(parameter.kind)),
       whole != nullptr ? std::to_string(*whole) : kValues.at(value.index()));
}

size_t position_for(const Schema& schema, const Arg& argument, size_t next) {
  if (argument.name.empty()) {
    if (next < schema.parameters.size()) return next;
    fail("expected at most {} arguments", schema.parameters.size());
  }
  std::vector<std::string> names;
  for (const Parameter& parameter : schema.parameters) {
    if (parameter.name == argument.name) return names.size();
    names.emplace_back(parameter.name);
  }
  fail("it has no parameter '{:.80}'{}", argument.name, did_you_mean(argument.name, names));
}

}  // namespace

Parameter Parameter::optional() const {
  Parameter copy = *this;
  copy.fallback.emplace();
  return copy;
}

Parameter Parameter::transposable(std::string_view flag) const {
  Parameter copy = *this;
  copy.transposed_by = flag;
  return copy;
}

Parameter tensor(std::string_view name, std::string_view dims) {
  return shaped(name, Kind::Tensor, dims);
}

Parameter tensors(std::string_view name, std::string_view dims) {
  return shaped(name, Kind::Tensors, dims);
}

Parameter number(std::string_view name, std::string_view dims, std::optional<Arg> fallback) {
  Parameter parameter = shaped(name, Kind::Number, dims);
  if (fallback) parameter.fallback = std::move(fallback->value);
  return parameter;
}

Parameter size(std::string_view name, std::string_view word) {
  Parameter parameter = shaped(name, Kind::Size, word);
  parameter.dims.insert(parameter.dims.begin(), Word());
  return parameter;
}

Parameter integer(std::string_view name, std::optional<int64_t> fallback) {
  return setting(name, Kind::Integer, fallback);
}

Parameter integers(std::string_view name, std::optional<std::vector<int64_t>> fallback) {
  return setting(name, Kind::Integers, std::move(fallback));
}

Parameter real(std::string_view name, std::optional<double> fallback) {
  return setting(name, Kind::Real, fallback);
}

Parameter flag(std::string_view name, bool fallback) {
  return setting<int64_t>(name, Kind::Flag, fallback ? 1 : 0);
}

Parameter text(std::string_view name, std::optional<std::string_view> fallback) {
  return setting(name, Kind::Text, std::optional<std::string>(fallback));
}

size_t Schema::position_of(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  ensure(found != parameters.end(), "a definition uses only its operator's parameters");
  return found - parameters.begin();
}

Values bind_arguments(const Schema& schema, std::vector<Arg> arguments) {
  Values values(schema.parameters.size());
  size_t next = 0;
  for (Arg& argument : arguments) {
    const size_t position = position_for(schema, argument, next);
    if (values[position].index() != 0)
      fail("'{}' is given twice", schema.parameters[position].name);
    values[position] = std::move(argument.value);
    next = position + 1;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    if (values[i].index() == 0 && parameter.fallback) {
      values[i] = *parameter.fallback;
    } else if (!convert(parameter.kind, values[i])) {
      refuse_kind(parameter, values[i]);
    }
  }
  return values;
}

std::vector<Label> labels_of(const Schema& schema, const Values& values, size_t parameter, int rank,
                             int item) {
  const Parameter& own = schema.parameters[parameter];
  if (rank == 0 && own.kind == Kind::Number) return {};
  if (rank == 1 && !own.transposed_by.empty()) return {{"depth"}};
  const auto count_of = [&](const Word& word) -> int {
    if (!word.is_group) return 1;
    if (word.name != "features") return -1;
    return static_cast<int>(
        std::get<std::vector<int64_t>>(values[schema.position_of(schema.features)]).size());
  };
  int least = 0;
  bool is_open = false;
  for (const Word& word : own.dims) {
    least += std::max(count_of(word), 0);
    is_open |= count_of(word) < 0;
  }
  if (rank < least || (rank > least && !is_open)) {
    fail("'{}': expected {}{} dimension{}, got {}", own.name, is_open ? "at least " : "", least,
         least == 1 ? "" : "s", rank);
  }
  std::vector<Label> labels;
  labels.reserve(rank);
  for (const Word& word : own.dims) {
    for (int left = count_of(word) < 0 ? rank - least : count_of(word); left-- > 0;)
      labels.push_back(
          {word.name, word.is_group ? left : -1, word.varies, left == 0 ? word.sample : 1});
  }
  if (!own.transposed_by.empty() &&
      std::get<int64_t>(values[schema.position_of(own.transposed_by)]) != 0) {
    std::swap(labels[rank - 1], labels[rank - 2]);
  }
  if (const auto& along = own.along) {
    const int dim = wrap_dim("dim", std::get<int64_t>(values[schema.position_of("dim")]), rank);
    labels[dim] = {along->name, static_cast<int>(frontend::kMaxRank) + item, along->varies,
                   along->sample};
  }
  return labels;
}

int wrap_dim(std::string_view name, int64_t dim, int rank) {
  if (rank == 0) fail("'{}': a tensor of rank 0 has no dimension {}", name, dim);
  if (dim < -rank || dim >= rank)
    fail("'{}': expected a dimension from {} to {}, got {}", name, -rank, rank - 1, dim);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

const std::vector<Schema>& schemas() {
  static const std::vector<Schema> all = [] {
    std::vector<Schema> found;
    for (const auto family : kFamilies) std::ranges::move(family(), std::back_inserter(found));
    return found;
  }();
  return all;
}

const Schema& find_schema(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Schema*> table;
    for (const Schema& schema : schemas()) table.emplace(schema.name, &schema);
    return table;
  }();
  if (const auto found = by_name.find(name); found != by_name.end()) return *found->second;
  const std::vector<std::string_view> names = operator_names();
  fail("there is no operator '{:.80}'{}", name,
       did_you_mean(name, std::vector<std::string>(names.begin(), names.end())));
}

std::vector<std::string_view> operator_names() {
  std::vector<std::string_view> names;
  for (const Schema& schema : schemas()) {
    if (!schema.name.starts_with("QuantizedLinear")) names.push_back(schema.name);
  }
  return names;
}

}  // namespace einforge::ops
