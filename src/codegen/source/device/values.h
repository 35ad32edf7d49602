#pragma once

#include <functional>

#include "codegen/source/device/table.h"
#include "codegen/source/terms.h"
#include "ir/device_program.h"

namespace einforge::codegen::source {

/// Prints the expressions of an ir::DeviceFunction.
class DeviceValues final : public TermPrinter {
 public:
  /// `print` adds a statement to the lines, in a block of its own.
  DeviceValues(Table& table, Names& names, Lines& lines, const ir::DeviceFunction& function,
               std::function<void(const ir::Stmt&)> print);

  /// An index, or a vector of conditions, as the integers that it is here.
  [[nodiscard]] ir::Type concrete(ir::Type type) const;
  std::string type(ir::Type type) { return table_.type(concrete(type)); }
  /// Its value is computed here, and has no name unless it is shared.
  std::string whole(const ir::Expr& e) { return term(e, Naming::IfShared).text; }
  /// Without its semicolon.
  std::string store(const ir::Store& write);
  /// The call of an Intrinsic, or else the name of its result.
  std::string intrinsic(const ir::Expr& e);

  [[nodiscard]] ir::Exprs operands_of(const ir::Expr& e) const override;

 private:
  // In values.cpp.
  Term compute(const ir::Expr& e) override;
  [[nodiscard]] bool is_trivial(const ir::Expr& e) const override;
  std::string declared_type(const ir::Expr& e) override;
  /// A row is a call, or else it has its own parentheses.
  Term spelled(std::string_view key, ir::Type type, const ir::Exprs& operands);
  Term infix(const ir::Expr& e, std::string_view symbol, Binding binding);
  Term arithmetic(const ir::Expr& e, std::string_view name, std::string_view symbol);
  Term literal(const ir::Expr& e);
  Term call(const ir::Expr& e);
  /// `name` is that of the function on doubles.
  Term from_libm(const std::string& name, ir::Type type, const ir::Exprs& operands);
  Term apply(const std::string& function, const ir::Exprs& operands);
  Term shuffle(const ir::Expr& e);
  Term guard(const ir::Expr& e);
  Term check(const ir::Expr& e);
  /// The buffer's name, and the index.
  Filling element(const ir::Buffer& buffer, const ir::Expr& index, ir::Type type);

  // In intrinsics.cpp.
  /// The address that operand `position` and the offset after it give.
  std::string pointer(const ir::Expr& call, size_t position);
  std::string ptx_mma(const ir::Expr& call);
  std::string group_product(const ir::Expr& call);
  std::string fence_products(const ir::Expr& call);
  std::string mfma(const ir::Expr& call);
  std::string load_matrices(const ir::Expr& call);

  Table& table_;
  const ir::DeviceFunction& function_;
  std::function<void(const ir::Stmt&)> print_;
};

std::string_view space_of(const ir::Buffer& buffer);

}  // namespace einforge::codegen::source
