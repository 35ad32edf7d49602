#pragma once

// Turns the expressions of one statement into Values. A mistake is a ProgramError at its node.

#include <optional>
#include <string>
#include <vector>

#include "frontend/axes.h"
#include "frontend/prints.h"

namespace einforge::frontend {

class Translator {
 public:
  /// Works out the range of each of the statement's axes.
  Translator(const Statement& statement, Scope& scope);
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;
  ~Translator() = default;

  /// In the order of find_axes().
  [[nodiscard]] const std::vector<graph::Axis>& axes() const { return axes_; }
  [[nodiscard]] const graph::Axis* find_axis(const std::string& name) const;
  /// The loads so far.
  std::vector<Access>& accesses() { return accesses_; }

  Value translate(const Node& node);
  /// One for each dimension of the tensor that `subscript` addresses.
  ir::Exprs indices(const Node& subscript);

  /// Hands the Scope a probe for each print() so far.
  void add_probes() { scope_.add_probes(prints_.take(0, axes_, axes_)); }

  /// `cumsum(...)`, stored as `name`. `dims` are the axes of its result; by default, those it uses.
  Value cumsum(const Node& call, const std::string& name,
               std::optional<std::vector<graph::Axis>> dims = std::nullopt);
  /// For `y[...] = extern(...)`, whose result has this shape.
  graph::Stage extern_stage(const ir::Exprs& shape);
  /// The type in which values of `type` are folded. Warns about a sum that overflows easily.
  ir::Type accumulator(ir::Type type, bool is_sum);

  /// Runs `action` on the statement's Arithmetic. Its mistakes and warnings point at `span`.
  template <class Action>
  auto at(Span span, const Action& action) {
    return source_.locate(span, [&] {
      span_ = span;
      return action(arithmetic_);
    });
  }

 private:
  void add_axis(const AxisUse& use);
  ir::Expr range_end(const Node& node);
  void check_extent(const AxisUse& use, const graph::Axis& axis);

  Value dispatch(const Node& node);
  Value name(const Node& node);
  Value load(const Node& node);
  Value operation(const Node& node);
  Value comparison(const Node& node);
  Value conditional(const Node& node);

  // In calls.cpp.
  Value function(const Node& call);
  Value method(const Node& call);
  Value named_call(const Node& name, const std::string& text, const std::vector<const Node*>& args,
                   const Node* output);
  Value when(const Node& call);
  Value print(const Node& call);
  Value check(const Node& call);
  Value size_of(const Node& call);
  Value constant(const Node& call);
  Value parameter(const Node& call);
  Value real_literal(const Node& call);
  Value converted(const Node& value, const Node& dtype, bool keeps_bits);
  /// A string, or a call of `.dtype()`.
  std::string text(const Node& node);
  /// kBool for "bool".
  ir::Type type(const Node& node);

  // In externs.cpp.
  ir::Expr whole_tensor(const Node& subscript);
  ir::Expr scalar_argument(const Node& node);

  const Statement& statement_;
  Scope& scope_;
  const Source& source_;
  std::vector<AxisUse> uses_;
  Arithmetic arithmetic_;
  std::vector<graph::Axis> axes_;
  std::vector<Access> accesses_;
  Prints prints_;
  const AxisUse* owner_ = nullptr;  ///< The axis whose range is being translated.
  double points_ = 1;
  Span span_;
};

}  // namespace einforge::frontend
