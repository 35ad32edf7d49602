#pragma once

// The language's operators. What they refuse is a Mistake.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/index_ranges.h"
#include "frontend/value.h"

namespace einforge::frontend {

/// Each is reported once for a program.
enum class Warning : uint8_t { NarrowSum, SinglePrecision, TruncatedFunction, StartsFromZero };

/// Serves one statement, whose axes must be in ranges() before they are used.
class Arithmetic {
 public:
  using Warn = std::function<void(Warning, const std::string&)>;

  Arithmetic(graph::Graph& graph, Warn warn)
      : ranges_(graph.sizes), requirements_(graph.requirements), warn_(std::move(warn)) {}

  IndexRanges& ranges() { return ranges_; }
  void warn(Warning kind, const std::string& message) const { warn_(kind, message); }

  /// In its dtype.
  ir::Expr as_element(const Value& value);
  /// An integer as a subscript or as the end of a range.
  ir::Expr as_index(const Value& value);
  /// A conversion that the program did not ask for by name.
  ir::Expr convert(ir::Type type, const Value& value);
  /// `type` may be kBool.
  Value cast(ir::Type type, const Value& value);

  Value unary(std::string_view op, const Value& a);
  /// Comparisons, "and" and "or" included.
  Value binary(std::string_view op, const Value& a, const Value& b);
  /// `op` is Min or Max.
  Value extremum(ir::Op op, const Value& a, const Value& b);
  Value absolute(const Value& a);
  /// Both are converted to `type`.
  Value power(ir::Type type, const Value& base, const Value& exponent);
  /// Evaluates only the side that is chosen.
  Value choose(const ir::Expr& condition, const Value& a, const Value& b);

 private:
  ir::Expr as_type(ir::Type type, const Value& value);
  /// `op` in `type`, and as an index too where both operands are indices.
  Value apply(ir::Op op, ir::Type type, const Value& a, const Value& b);
  /// `exact` may be null. `typed` makes the same value in `type`, and is called only if need be.
  Value index_or_typed(const ir::Expr& exact, ir::Type type, const Value& a, const Value& b,
                       const std::function<ir::Expr()>& typed);
  ir::Expr exact_result(ir::Op op, const ir::Expr& a, const ir::Expr& b);
  Value compare(std::string_view op, const Value& a, const Value& b);
  Value shift(ir::Op op, const Value& a, const Value& count);
  Value short_circuit(bool is_and, const Value& a, const Value& b);

  IndexRanges ranges_;
  std::vector<graph::Requirement>& requirements_;
  Warn warn_;
};

/// As C's && and ||: `b` is evaluated only where `a` leaves the answer open.
ir::Expr both(const ir::Expr& a, const ir::Expr& b);
ir::Expr either(const ir::Expr& a, const ir::Expr& b);

}  // namespace einforge::frontend
