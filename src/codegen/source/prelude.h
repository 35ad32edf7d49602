#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/source/dialect.h"
#include "ir/expr.h"
#include "support/machine.h"

namespace einforge::codegen::source {

/// A macro of the user's, which an ir::Op::Call of its name uses.
struct Macro {
  std::string name;
  std::string head;  ///< The name, with its parameters if it has any.
  std::string body;
};

/// The top of a file. It defines each type and helper that has been asked for, and no others.
class Prelude {
 public:
  Prelude(const Dialect& dialect, const Machine& machine, std::vector<Macro> macros = {});

  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] const Machine& machine() const { return machine_; }

  std::string type(ir::Type type);
  /// Of an ir::Op::Const. A float is decimal, with the fewest digits that give the same value.
  std::string literal(const ir::Expr& constant);
  /// The name of a Helper's instance.
  std::string helper(std::string_view name, ir::Type type, std::optional<ir::Type> second = {});
  /// The name of a function that computes an ir::Op::Call.
  std::string callee(const ir::Expr& call);
  /// Fills in a snippet of the dialect.
  std::string fill(std::string_view snippet, ir::Type type,
                   const std::vector<std::string>& operands = {},
                   std::optional<ir::Type> second = {});

  [[nodiscard]] std::string text() const;

 private:
  [[nodiscard]] const Element& element(ir::Type type) const;
  std::string placeholder(std::string_view name, ir::Type type, ir::Type second);
  std::string definition(std::string_view result, std::string_view name,
                         std::string_view parameters, std::string_view body) const;
  /// With the machine's intrinsic if there is one, and `portable` for compilers that lack it.
  std::string helper_body(std::string_view name, std::string_view portable, ir::Type type,
                          std::optional<ir::Type> second);

  const Dialect& dialect_;
  const Machine& machine_;
  std::vector<Macro> macros_;
  std::set<std::string> defined_;
  std::set<std::string_view> features_;
  std::string types_, macro_calls_, helpers_;
  bool needs_math_header_;
};

}  // namespace einforge::codegen::source
