#include "ops/definition.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/error.h"

namespace einforge::ops {
namespace {

std::string describe(const frontend::Dim& dim) {
  return dim.name.empty() ? std::to_string(dim.size) : fmt::format("the size '{}'", dim.name);
}

/// Those of the group "*".
int64_t count_rows(const Given& tensor) {
  return std::ranges::count(tensor.labels, kRows, &Label::name);
}

}  // namespace

const frontend::Dim& Given::dim(int d) const { return declared.shape.at(d < 0 ? d + rank() : d); }

std::string Given::extent(int d) const {
  return dim(d).name.empty() ? std::to_string(dim(d).size) : fmt::format("{}.val({})", name(), d);
}

int64_t Given::fixed(int d) const {
  if (dim(d).name.empty()) return dim(d).size;
  fail("'{}': expected a fixed size in dimension {}, got {}", name(), d, describe(dim(d)));
}

Definition::Definition(const Schema& schema, const Values& values, std::vector<Given> given,
                       Site site)
    : schema_(schema), values_(values), given_(std::move(given)), site_(site) {
  std::map<std::pair<std::string_view, int>, std::pair<const Given*, int>> first;
  for (const Given& tensor : given_) {
    for (int d = 0; d < tensor.rank(); ++d) {
      const Label& label = tensor.labels[d];
      if (label.name.empty() || (schema.broadcasts && label.number >= 0 && is_one(tensor.dim(d))))
        continue;
      const auto [other, at] =
          first.try_emplace({label.name, label.number}, &tensor, d).first->second;
      if (other->dim(at) != tensor.dim(d)) {
        fail("'{}' has {} for {}, in dimension {}, but '{}' has {}", tensor.name(),
             describe(tensor.dim(d)), label.name, d, other->name(), describe(other->dim(at)));
      }
      if (label.number < 0) words_.try_emplace(std::string(label.name), tensor.extent(d));
    }
    program_.inputs.push_back(tensor.declared);
  }
  if (!given_.empty()) let("R", axes("R", static_cast<int>(count_rows(given_[0]))));
}

const Arg::Value& Definition::value(std::string_view name) const {
  return values_[schema_.position_of(name)];
}

bool Definition::has(std::string_view parameter) const { return value(parameter).index() != 0; }

bool Definition::offers(std::string_view parameter) const {
  return std::ranges::count(schema_.parameters, parameter, &Parameter::name) > 0 && has(parameter);
}

const Given& Definition::tensor(std::string_view name) const {
  const auto found = std::ranges::find(given_, name, &Given::name);
  if (found == given_.end()) fail("'{}' is needed too", name);
  return *found;
}

const Given& Definition::of_dtype(std::string_view name,
                                  std::initializer_list<std::string_view> any) const {
  const Given& found = tensor(name);
  if (std::ranges::count(any, found.dtype()) > 0) return found;
  fail("'{}': expected {}, got {}", name, fmt::join(any, " or "),
       found.fp8.empty() ? found.dtype() : found.fp8);
}

const Given& Definition::floats(std::string_view name) const {
  return of_dtype(name, {"float32", "float64", "float16", "bfloat16"});
}

const Given& Definition::indices(std::string_view name) const {
  return of_dtype(name, {"int32", "int64"});
}

const Given& Definition::like(std::string_view name, const Given& model) const {
  const Given& found = tensor(name);
  if (found.dtype() == model.dtype() && found.fp8 == model.fp8) return found;
  fail("'{}': expected {}, as '{}' is, got {}", name, model.fp8.empty() ? model.dtype() : model.fp8,
       model.name(), found.fp8.empty() ? found.dtype() : found.fp8);
}

int64_t Definition::integer(std::string_view name, int64_t least, int64_t most) const {
  const int64_t found = std::get<int64_t>(value(name));
  if (found >= least && found <= most) return found;
  fail("'{}': expected an integer from {} to {}, got {}", name, least, most, found);
}

std::vector<int64_t> Definition::integers(std::string_view name, int count, int64_t least) const {
  std::vector<int64_t> list = std::get<std::vector<int64_t>>(value(name));
  if (count >= 0 && list.size() == 1) list.resize(count, int64_t{list[0]});
  if (count >= 0 && std::ssize(list) != count)
    fail("'{}': expected one integer or {}, got {}", name, count, list.size());
  for (const int64_t item : list) {
    if (item >= least && item <= kMostSetting) continue;
    fail("'{}': expected integers from {} to {}, got {}", name, least, kMostSetting, item);
  }
  return list;
}

double Definition::real(std::string_view name) const { return std::get<double>(value(name)); }

bool Definition::flag(std::string_view name) const { return std::get<int64_t>(value(name)) != 0; }

const std::string& Definition::text(std::string_view name) const {
  return std::get<std::string>(value(name));
}

const std::string& Definition::choice(std::string_view name,
                                      std::initializer_list<std::string_view> any) const {
  if (std::ranges::count(any, text(name)) > 0) return text(name);
  fail("'{}': expected '{}', got '{:.80}'", name, fmt::join(any, "' or '"), text(name));
}

std::string Definition::dtype(std::string_view name, const std::string& otherwise) const {
  if (!has(name)) return otherwise;
  if (ir::type_named(text(name))) return text(name);
  fail("'{}': {}", name, frontend::unknown_dtype_message(text(name)));
}

int Definition::dim(std::string_view name, const Given& of) const {
  return wrap_dim(name, std::get<int64_t>(value(name)), of.rank());
}

int64_t Definition::sample(std::string_view label) const {
  for (const Given& tensor : given_) {
    int64_t product = 1;
    for (int d = 0; d < tensor.rank(); ++d)
      product *= tensor.labels[d].name == label ? tensor.dim(d).size : 1;
    if (std::ranges::count(tensor.labels, label, &Label::name) > 0) return product;
  }
  return 1;
}

void Definition::let(const std::string& name, std::string_view value) {
  words_[name] = fill(value);
}

void Definition::let(const std::string& name, int64_t value) {
  words_[name] = value < 0 ? fmt::format("({})", value) : std::to_string(value);
}

void Definition::let_around(const Given& tensor, int dim) {
  let("A", axes("A", dim));
  let("Z", axes("Z", tensor.rank() - dim - 1));
  let("n", tensor.extent(dim));
}

std::string Definition::fill(std::string_view pattern) const {
  std::string text;
  for (size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    const size_t close = pattern.find('}', open);
    const auto word = words_.find(pattern.substr(open + 1, close - open - 1));
    if (word == words_.end()) internal_error(fmt::format("no word for {}", pattern.substr(open)));
    text.append(pattern.substr(0, open)).append(word->second);
    pattern.remove_prefix(close + 1);
  }
  return text.append(pattern);
}

std::string Definition::element(std::string_view name, std::string_view subscripts) const {
  return fmt::format("{}[{}]", name, tensor(name).rank() == 0 ? "" : fill(subscripts));
}

std::string Definition::check(std::string_view index, std::string_view extent,
                              std::string_view message) const {
  return fill(fmt::format("check_index({}, {}, `{}: {}`)", index, extent, name(), message));
}

void Definition::write(std::string_view pattern) {
  std::string text = fill(pattern);
  for (size_t at = 0; (at = text.find(", ]", at)) != std::string::npos;) text.erase(at, 2);
  program_.text += text + "\n";
}

void Definition::give(std::string_view pattern) {
  write(pattern);
  program_.outputs.push_back(frontend::outline(program_.text).last);
}

frontend::EinsumProgram Definition::program() && {
  schema_.define(*this);
  program_.updates_results = true;
  return std::move(program_);
}

std::string axes(std::string_view stem, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format("{}{}, ", stem, i);
  return text;
}

std::string listed(const std::vector<std::string>& items) {
  return items.empty() ? "" : joined(items, ", ") + ", ";
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  return fmt::to_string(fmt::join(items, separator));
}

std::string literal(double value) {
  return std::isfinite(value) ? fmt::format("({:.17e})", value) : fmt::format("float(`{}`)", value);
}

std::string spell(std::string_view pattern, std::initializer_list<Arg> parts) {
  std::string text;
  for (const Arg& part : parts) {
    const size_t hole = pattern.find("{}");
    ensure(hole != std::string_view::npos, "a pattern has a hole for each part");
    const auto* whole = std::get_if<int64_t>(&part.value);
    text.append(pattern.substr(0, hole))
        .append(whole != nullptr ? std::to_string(*whole) : std::get<std::string>(part.value));
    pattern.remove_prefix(hole + 2);
  }
  return text.append(pattern);
}

}  // namespace einforge::ops
