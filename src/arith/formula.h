#pragma once

// Conditions on integer expressions, as linear inequalities joined by "and" and "or".

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "arith/linear.h"
#include "arith/simplify.h"

namespace einforge::arith {

struct Formula {
  using Choice = std::vector<Formula>;

  Inequalities rows;            ///< All of them hold,
  std::vector<Choice> choices;  ///< and one alternative of each of these.
  /// Something that is not linear was left out, so a solution may not be a real one.
  bool is_loose = false;

  Formula& operator&=(Formula other);
};

/// Gives a variable to each part of an expression that is not linear, and defines it as far as
/// inequalities can.
class Encoder {
 public:
  /// `sizes` are variables that are at least 0. `facts` bounds what is not linear.
  Encoder(const std::unordered_set<ir::Expr>& sizes, Simplifier& facts, Effort& effort)
      : sizes_(sizes), facts_(facts), effort_(effort) {}

  /// That `condition` is `wanted`.
  Formula encode(const ir::Expr& condition, bool wanted);
  /// Of an integer.
  Linear linear(const ir::Expr& e);

  /// What holds of the variables so far, whatever the conditions.
  [[nodiscard]] const Formula& definitions() const { return definitions_; }
  /// For each variable, whether it stands for an expression of the sizes alone.
  [[nodiscard]] const std::vector<bool>& parameters() const { return is_parameter_; }
  /// That `row`, over parameters, is at least 0.
  [[nodiscard]] ir::Expr decode(const Linear& row) const;

  /// Whether `e` is index arithmetic on the sizes alone.
  bool is_parameter(const ir::Expr& e);

 private:
  Formula comparison(const ir::Expr& e, bool wanted);
  Linear linear_node(const ir::Expr& e);
  /// A new variable for `e`, within the range of its type.
  Linear fresh(const ir::Expr& e);
  /// The same, for an expression that has no linear definition.
  Linear opaque(const ir::Expr& e);
  /// `e`, which is `form` unless that leaves its type.
  Linear wrapping(const ir::Expr& e, const std::optional<Linear>& form);
  Linear converted(const ir::Expr& e);
  Linear product(const ir::Expr& e);
  Linear divided(const ir::Expr& e, int64_t divisor);
  Linear divided_by_unknown(const ir::Expr& e);
  Linear chosen(const ir::Expr& e);

  const std::unordered_set<ir::Expr>& sizes_;
  Simplifier& facts_;
  Effort& effort_;
  Formula definitions_;
  ir::Exprs meanings_;
  std::vector<bool> is_parameter_;
  std::unordered_map<ir::Expr, Linear> forms_;
  std::unordered_map<ir::Expr, bool> known_parameters_;
};

}  // namespace einforge::arith
