#pragma once

#include <llvm/IR/DIBuilder.h>

#include <string>

#include "codegen/llvm/values.h"
#include "codegen/native.h"

namespace einforge::codegen {

/// The DWARF of one module. Its functions are described one after another, as they are emitted.
class DebugInfo {
 public:
  DebugInfo(llvm::Module& module, const SourceLines& source);

  void begin_function(const ir::Function& function, llvm::Function& target);
  /// Runs `emit` at the line of the last tensor that `stmt` stores.
  void locate(ValueBuilder& builder, const ir::Stmt& stmt, llvm::function_ref<void()> emit);
  /// Shows the address of a buffer, or the value of an index, throughout the function.
  void show(ValueBuilder& builder, const ir::Buffer& buffer, llvm::Value* address);
  void show(ValueBuilder& builder, const ir::Expr& variable, llvm::Value* value);
  /// Runs `emit` for the body of a loop, with the value to use for its counter.
  void in_loop(ValueBuilder& builder, const ir::Expr& variable, llvm::Value* counter,
               llvm::function_ref<void(llvm::Value*)> emit);
  void finish() { writer_.finalize(); }

 private:
  /// 0 if it has none.
  [[nodiscard]] unsigned line_of(const ir::Stmt& stmt) const;
  [[nodiscard]] llvm::DILocation* here() const;
  llvm::DIType* describe(ir::Type type);
  llvm::AllocaInst* declare(ValueBuilder& builder, const std::string& name, llvm::DIType* type,
                            llvm::Value* value);

  const SourceLines& source_;
  llvm::DIBuilder writer_;
  llvm::DIFile* file_;
  llvm::DILocalScope* scope_ = nullptr;
  unsigned line_ = 0;
};

}  // namespace einforge::codegen
