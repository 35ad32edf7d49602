#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "ir/expr.h"

namespace einforge::codegen {

/// An IRBuilder that knows einforge's types, and its operations that touch no buffer.
class ValueBuilder : public llvm::IRBuilder<> {
 public:
  using Values = std::span<llvm::Value* const>;

  explicit ValueBuilder(llvm::LLVMContext& context) : IRBuilder(context) {}

  /// A 16-bit float is held as its bits, which keeps LLVM from converting it to move it.
  llvm::Type* type_of(ir::Type type);

  /// A legal node on the values of its operands. It must not be a Var, a load, a Guard or a Check.
  llvm::Value* compute(const ir::Expr& e, Values args);

  /// A vector is returned as it is.
  llvm::Value* splat(llvm::Value* value, int lanes);
  /// Whether a condition holds in any lane.
  llvm::Value* any(llvm::Value* condition);
  llvm::BasicBlock* new_block(const char* name);
  /// Memory in the frame of the current function.
  llvm::AllocaInst* stack_slot(llvm::Type* type);
  /// Emits `body` for begin <= i < end, where begin < end.
  void counted_loop(llvm::Value* begin, llvm::Value* end,
                    llvm::function_ref<void(llvm::Value*)> body);

 private:
  llvm::Value* constant(const ir::Expr& e);
  llvm::Value* convert(llvm::Value* value, ir::Type from, ir::Type to);
  llvm::Value* float_binary(ir::Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* integer_binary(ir::Op op, ir::Type type, llvm::Value* a, llvm::Value* b);
  llvm::Value* math(const ir::Expr& e, Values args);
  llvm::Value* scale(ir::Type type, Values args);
  llvm::Value* dot(const ir::Expr& e, Values args);
  llvm::Value* call(const ir::Expr& e, Values args);
  llvm::Value* ramp(ir::Type type, llvm::Value* base, llvm::Value* stride);
  llvm::Value* shuffle(const ir::Expr& e, Values args);
  /// Applies an `instruction` on vectors of `width` lanes to operands of any number of lanes.
  llvm::Value* in_pieces(Values args, int lanes, int width,
                         llvm::function_ref<llvm::Value*(Values)> instruction);
};

}  // namespace einforge::codegen
