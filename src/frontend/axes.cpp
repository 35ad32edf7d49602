#include "frontend/axes.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "frontend/functions.h"
#include "frontend/limits.h"
#include "support/suggest.h"

namespace einforge::frontend {
namespace {

/// The name of the method that `node` calls on a bare name, or nothing.
std::string_view method_of_name(const Node& node) {
  const bool matches = node.kind == NodeKind::Call && node[0].kind == NodeKind::Attribute &&
                       node[0][0].kind == NodeKind::Name;
  return matches ? std::string_view(node[0].text) : std::string_view();
}

/// print(e) stands for e.
bool is_print(const Node& node) {
  return node.kind == NodeKind::Call && node.children.size() == 2 &&
         node[0].kind == NodeKind::Name && node[0].text == "print";
}

class AxisFinder {
 public:
  AxisFinder(const Statement& statement, Scope& scope)
      : statement_(statement), scope_(scope), source_(scope.source()) {}

  std::vector<AxisUse> run() {
    if (statement_.is_scatter) {
      scan(statement_.target);
    } else {
      scan_outputs();
    }
    scan(statement_.value);
    for (const Range& range : statement_.ranges) add_range(range);
    for (const Range& range : statement_.ranges) {
      owner_ = positions_.at(range.axis.text);
      for (const Node& bound : range.bounds) scan(bound);
    }
    for (Name& name : names_) {
      if (name.use.range == nullptr && !name.use.inferred) check_is_size(name);
    }
    for (size_t i = 0; i < names_.size(); ++i) place(i);
    return ordered_;
  }

 private:
  /// A bare name: an axis, or else a named size.
  struct Name {
    AxisUse use;
    std::vector<size_t> needs;  ///< What its range mentions.
    bool is_being_placed = false;
    bool is_placed = false;
  };

  Name& mention(const Node& node) {
    const auto [entry, is_new] = positions_.emplace(node.text, names_.size());
    if (is_new) names_.push_back({.use = {node.text, node.span}});
    return names_[entry->second];
  }

  void scan_outputs() {
    const std::vector<Node>& listed = statement_.target.children;
    if (listed.size() - 1 > kMaxRank) {
      source_.fail(statement_.target.mark, "'{}' has {} dimensions; the limit is {}",
                   statement_.name(), listed.size() - 1, kMaxRank);
    }
    for (size_t i = 1; i < listed.size(); ++i) {
      if (listed[i].kind != NodeKind::Name) {
        source_.fail(listed[i].span,
                     "the left side lists bare axes, as in {0}[P, Q], or none, as in {0}[]; only "
                     "a scatter ('=.' or '+=.') computes where it writes",
                     statement_.name());
      }
      if (std::exchange(mention(listed[i]).use.is_output, true)) {
        source_.fail(listed[i].span, "the axis '{}' is on the left side twice", listed[i].text);
      }
    }
  }

  void add_range(const Range& range) {
    if (std::exchange(mention(range.axis).use.range, &range) != nullptr) {
      source_.fail(range.axis.span, "the axis '{}' has two ranges", range.axis.text);
    }
    if (!range.sample) return;
    const std::optional<Number> sample = literal(*range.sample);
    if (!sample || !sample->is_integer_in(0, kMaxExtent)) {
      source_.fail(range.sample->span, "a sample size is an integer from 0 to {}", kMaxExtent);
    }
    const Node& name = range.bounds[0];
    source_.locate(name.span, [&] {
      if (scope_.find_size(name.text) == nullptr && scope_.find_tensor(name.text) != nullptr) {
        refuse("'{}' is already a tensor or a parameter, so it cannot name a size", name.text);
      }
      scope_.declare_size(name.text, static_cast<int64_t>(sample->integer));
    });
  }

  void scan(const Node& node) {
    const std::string_view method = method_of_name(node);
    if (node.kind == NodeKind::Name) {
      scan_name(node, false);
    } else if (node.kind == NodeKind::Subscript) {
      scan_subscript(node);
    } else if (method == "val") {
      if (node.children.size() == 1) scan_name(node[0][0], true);
    } else if (method != "dtype" || scope_.find_tensor(node[0][0].text) == nullptr) {
      const bool is_function_call = node.kind == NodeKind::Call && node[0].kind == NodeKind::Name;
      for (size_t i = is_function_call ? 1 : 0; i < node.children.size(); ++i) scan(node[i]);
    }
  }

  void scan_name(const Node& node, bool is_axis) {
    if (owner_ && !is_axis && names_[*owner_].use.prefers_size(node.text) &&
        scope_.find_size(node.text) != nullptr) {
      return;
    }
    mention(node);
    if (owner_) names_[*owner_].needs.push_back(positions_.at(node.text));
  }

  void scan_subscript(const Node& node) {
    if (!statement_.is_scatter && node[0].text == statement_.name()) {
      source_.fail(node.mark, "this statement cannot read '{}', which is its own result",
                   node[0].text);
    }
    const ir::Exprs& shape = scope_.subscripted(node).buffer->shape;
    for (size_t i = 1; i < node.children.size(); ++i) scan(node[i]);
    for (size_t i = 1; i < node.children.size(); ++i) {
      const Node* axis = alone(node[i]);
      if (axis == nullptr) continue;
      ir::Expr& inferred = mention(*axis).use.inferred;
      if (!inferred) inferred = shape.empty() ? ir::index(1) : shape[i - 1];
    }
  }

  /// The axis in `P`, `P + 0`, `1 * P` and the like.
  const Node* alone(const Node& node) const {
    if (is_print(node)) return alone(node[1]);
    if (node.kind != NodeKind::Binary) return node.kind == NodeKind::Name ? &node : nullptr;
    const std::string& op = node.text;
    const bool is_additive = op == "+" || op == "-";
    if (!is_additive && op != "*" && op != "/" && op != "//") return nullptr;
    const auto is_neutral = [&](const Node& operand) {
      const std::optional<Number> number = literal(operand);
      return number && (is_additive ? number->is_integer_in(0, 0) : number->is_integer_in(1, 1));
    };
    if (is_neutral(node[1])) return alone(node[0]);
    return (op == "+" || op == "*") && is_neutral(node[0]) ? alone(node[1]) : nullptr;
  }

  std::optional<Number> literal(const Node& node) const {
    if (node.kind == NodeKind::Number) return node.number;
    if (is_print(node)) return literal(node[1]);
    const bool is_dimension = method_of_name(node) == "val" && node.children.size() == 2;
    if (!is_dimension && node.kind != NodeKind::Unary && node.kind != NodeKind::Binary) return {};
    const std::optional<Number> last = literal(node.children.back());
    if (!last) return {};
    if (is_dimension) {
      const std::optional<int64_t> size = ir::as_int(scope_.dimension(node[0][0], node[1], *last));
      return size ? std::optional(Number::whole(*size)) : std::nullopt;
    }
    const std::optional<Number> first = node.kind == NodeKind::Binary ? literal(node[0]) : last;
    if (!first) return {};
    return source_.locate(node.mark, [&] {
      return node.kind == NodeKind::Binary ? fold(node.text, *first, *last)
                                           : fold(node.text, *last);
    });
  }

  void check_is_size(Name& name) const {
    const std::string& text = name.use.name;
    name.is_placed = true;
    if (!name.use.is_output && scope_.find_size(text) != nullptr) return;
    const Span span = name.use.first_use;
    if (!name.use.is_output) {
      if (scope_.find_tensor(text) != nullptr) {
        source_.fail(span, "the tensor '{0}' needs subscripts, as in {0}[P] or {0}[]", text);
      }
      if (storage_type(text) || is_function(text) || text == "any" || text == "all") {
        source_.fail(span, "unknown name '{0}'; to pass it as a string, write `{0}`", text);
      }
      if (text == "inf" || text == "nan") {
        source_.fail(span, "unknown name '{0}'; write float(`{0}`)", text);
      }
    }
    std::vector<std::string> known;
    for (const Name& other : names_) {
      if (other.use.range != nullptr || other.use.inferred) known.push_back(other.use.name);
    }
    for (const graph::Size& size : scope_.graph().sizes) known.push_back(size.var->name);
    const std::string hint = did_you_mean(text, known);
    source_.fail(span, "the axis '{}' has no extent, since it indexes no dimension alone{}", text,
                 hint.empty() ? fmt::format("; add 'where {} in ...'", text) : hint);
  }

  void place(size_t position) {
    Name& name = names_[position];
    if (name.is_placed) return;
    if (std::exchange(name.is_being_placed, true)) {
      source_.fail(name.use.range->axis.span, "the range of '{}' depends on itself", name.use.name);
    }
    if (++started_ > kMaxAxes) {
      source_.fail(name.use.first_use, "a statement may have at most {} axes", kMaxAxes);
    }
    for (const size_t needed : name.needs) place(needed);
    name.is_placed = true;
    ordered_.push_back(name.use);
  }

  const Statement& statement_;
  Scope& scope_;
  const Source& source_;
  std::vector<Name> names_;
  std::unordered_map<std::string, size_t> positions_;
  std::optional<size_t> owner_;  ///< The axis whose range is being scanned.
  std::vector<AxisUse> ordered_;
  size_t started_ = 0;
};

}  // namespace

std::vector<AxisUse> find_axes(const Statement& statement, Scope& scope) {
  return AxisFinder(statement, scope).run();
}

}  // namespace einforge::frontend
