#include "frontend/scope.h"

#include <algorithm>
#include <utility>

#include "frontend/limits.h"
#include "support/log.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::frontend {

Value Tensor::value_at(ir::Exprs indices) const {
  Value value(ir::load(buffer, std::move(indices)));
  if (buffer->type.code == ir::TypeCode::Opaque) value.custom = declared_dtype;
  return value;
}

void Scope::declare(const Declaration& declaration, Tensor::Role role) {
  const std::string& name = declaration.name;
  if (!is_identifier(name)) {
    refuse("'{:.80}' cannot name a tensor: use letters, digits and '_', up to {} bytes",
           decode_text(name), kMaxNameBytes);
  }
  if (tensors_.contains(name)) refuse("'{}' is declared twice", name);
  const std::optional<ir::Type> type = storage_type(declaration.dtype);
  if (!type) refuse("'{}' has an {}", name, unknown_dtype_message(declaration.dtype));
  if (declaration.shape.size() > kMaxRank) {
    refuse("'{}' has {} dimensions; the limit is {}", name, declaration.shape.size(), kMaxRank);
  }
  ir::Exprs shape;
  for (const Dim& dim : declaration.shape) {
    if (dim.size < 0 || dim.size > kMaxExtent) {
      refuse("'{}' has a dimension of {}; the limits are 0 and {}", name, dim.size, kMaxExtent);
    }
    if (!dim.name.empty() && role == Tensor::Role::Constant) {
      refuse("the constant '{}' has a fixed shape, so it cannot have the size '{}'", name,
             dim.name);
    }
    shape.push_back(dim.name.empty() ? ir::index(dim.size) : declare_size(dim.name, dim.size));
  }
  const Tensor tensor{role, ir::make_buffer(name, *type, std::move(shape)),
                      declaration.dtype == to_string(*type) ? "" : declaration.dtype};
  check_bytes(name, tensor.buffer);
  (role == Tensor::Role::Constant ? graph_.constants : graph_.inputs)
      .push_back({name, tensor.buffer, tensor.declared_dtype});
  define(name, tensor);
}

ir::Expr Scope::declare_size(const std::string& name, int64_t sample) {
  if (const graph::Size* size = find_size(name)) {
    if (size->sample != sample) {
      refuse("the size '{}' has two samples, {} and {}", name, size->sample, sample);
    }
    return size->var;
  }
  if (graph_.sizes.size() == kMaxNamedSizes) {
    refuse("'{}' is one named size more than the limit of {}", name, kMaxNamedSizes);
  }
  const ir::Expr var = ir::var(name);
  graph_.sizes.push_back({var, sample});
  graph_.requirements.push_back({ir::le(var, ir::index(kMaxExtent)),
                                 fmt::format("the size '{}' may be at most {}", name, kMaxExtent)});
  return var;
}

Value Scope::declare_scalar(const std::string& name, const ir::Expr& default_value) {
  if (!is_identifier(name)) refuse("'{:.80}' cannot name a parameter", name);
  if (const graph::Size* size = find_size(name)) {
    if (default_value != ir::constant(ir::kInt32, size->sample)) {
      refuse("'{}' is already a size, whose sample is {}", name, size->sample);
    }
    return Value(size->var);
  }
  if (const Tensor* known = find_tensor(name)) {
    if (known->role != Tensor::Role::Scalar) refuse("'{}' is already a tensor", name);
    if (defaults_.at(name) != default_value) {
      refuse("the parameter '{}' already has another value or dtype", name);
    }
    return known->value_at({});
  }
  const Tensor scalar{Tensor::Role::Scalar, ir::make_buffer(name, default_value.type(), {})};
  graph_.inputs.push_back({.name = name, .buffer = scalar.buffer, .default_value = default_value});
  defaults_[name] = default_value;
  define(name, scalar);
  return scalar.value_at({});
}

const Tensor* Scope::find_tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

const graph::Size* Scope::find_size(const std::string& name) const {
  const auto found = std::ranges::find_if(
      graph_.sizes, [&](const graph::Size& size) { return size.var->name == name; });
  return found == graph_.sizes.end() ? nullptr : &*found;
}

const Tensor& Scope::tensor(const Node& name) const {
  if (name.kind != NodeKind::Name) source_.fail(name.span, "expected a tensor's name here");
  const Tensor* found = find_tensor(name.text);
  if (found == nullptr) {
    const std::string hint = did_you_mean(name.text, tensor_names());
    source_.fail(name.span, "unknown tensor '{}'{}", name.text,
                 hint.empty() ? "; it must be an input or an earlier statement's result" : hint);
  }
  return *found;
}

const Tensor& Scope::subscripted(const Node& subscript) const {
  const Tensor& found = tensor(subscript[0]);
  const ir::Exprs& shape = found.buffer->shape;
  const size_t given = subscript.children.size() - 1;
  // Antares stores a scalar with the shape [1], so its programs mix the two.
  const bool is_scalar = shape.empty() || (shape.size() == 1 && ir::is_const(shape[0], 1));
  if (given != shape.size() && !(is_scalar && given <= 1)) {
    source_.fail(subscript.span, "'{}' has {} dimension(s), but {} subscript(s) here",
                 subscript[0].text, shape.size(), given);
  }
  return found;
}

ir::Expr Scope::dimension(const Node& name, const Node& dim, const Number& number) const {
  ir::Exprs shape = tensor(name).buffer->shape;
  if (shape.empty()) shape = {ir::index(1)};
  const auto rank = static_cast<WideInt>(shape.size());
  if (!number.is_integer_in(-rank, rank - 1)) {
    source_.fail(dim.span, "'{}' has no dimension {}; its last is {}", name.text, to_string(number),
                 shape.size() - 1);
  }
  return shape[static_cast<size_t>((number.integer + rank) % rank)];
}

std::vector<std::string> Scope::tensor_names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size());
  for (const auto& entry : tensors_) names.push_back(entry.first);
  std::ranges::sort(names);
  return names;
}

std::string Scope::hidden_name(const std::string& hint) {
  return fmt::format("{}.{}", hint, ++hidden_names_);
}

void Scope::check_bytes(const std::string& name, const ir::Buffer& buffer) const {
  double bytes = buffer->type.bytes();
  for (const ir::Expr& extent : buffer->shape) {
    bytes *= static_cast<double>(std::max<int64_t>(graph_.sample(extent), 1));
  }
  if (bytes > kMaxTensorBytes) {
    refuse("'{}' would take {:.3g} bytes; the limit is {}", name, bytes, kMaxTensorBytes);
  }
}

void Scope::add_stage(graph::Stage stage, std::vector<Access> accesses) {
  check_bytes(stage.name(), stage.outputs.front());
  graph_.stages.push_back(std::move(stage));
  accesses_.push_back(std::move(accesses));
}

void Scope::add_probes(std::vector<graph::Stage> probes) {
  for (graph::Stage& probe : probes) probes_.emplace_back(graph_.stages.size(), std::move(probe));
}

void Scope::insert_probes() {
  for (; !probes_.empty(); probes_.pop_back()) {
    auto& [position, probe] = probes_.back();
    graph_.stages.insert(graph_.stages.begin() + static_cast<ptrdiff_t>(position),
                         std::move(probe));
  }
}

void Scope::warn(Warning kind, Span span, const std::string& message) {
  if (warned_.insert(kind).second) einforge::warn(source_.error(span, message).what());
}

}  // namespace einforge::frontend
