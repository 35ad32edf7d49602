#include "codegen/llvm/debug_info.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cctype>

namespace einforge::codegen {

std::string c_name(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < 128 && std::isalnum(c) == 0; }, '_');
  return name;
}

DebugInfo::DebugInfo(llvm::Module& module, const SourceLines& source)
    : source_(source), writer_(module), file_(writer_.createFile(source.path, "")) {
  writer_.createCompileUnit(llvm::dwarf::DW_LANG_C99, file_, "einforge", false, "", 0);
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  module.addModuleFlag(llvm::Module::Warning, "Dwarf Version", 4);
}

unsigned DebugInfo::line_of(const ir::Stmt& stmt) const {
  if (!stmt) return 0;
  if (const auto* write = ir::as<ir::Store>(stmt)) {
    // What the compiler derives from a tensor has its name, a dot and more.
    for (std::string name = write->buffer->name;; name.resize(name.rfind('.'))) {
      if (const auto found = source_.lines.find(name); found != source_.lines.end()) {
        return found->second;
      }
      if (name.find('.') == std::string::npos) return 0;
    }
  }
  const ir::Stmts children = ir::children_of(stmt);
  for (size_t i = children.size(); i-- > 0;) {
    if (const unsigned line = line_of(children[i])) return line;
  }
  return 0;
}

void DebugInfo::begin_function(const ir::Function& function, llvm::Function& target) {
  line_ = line_of(function.body);
  auto* signature =
      writer_.createSubroutineType(writer_.getOrCreateTypeArray({describe(ir::kInt32)}));
  llvm::DISubprogram* described =
      writer_.createFunction(file_, function.name, "", file_, line_, signature, line_,
                             llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition);
  target.setSubprogram(described);
  target.addFnAttr("frame-pointer", "all");
  scope_ = described;
}

void DebugInfo::locate(ValueBuilder& builder, const ir::Stmt& stmt,
                       llvm::function_ref<void()> emit) {
  const unsigned outer = line_;
  if (const unsigned own = line_of(stmt)) line_ = own;
  builder.SetCurrentDebugLocation(here());
  emit();
  line_ = outer;
  builder.SetCurrentDebugLocation(here());
}

// Interiors, edges and tails repeat a line, and gdb breaks on it only once in each block. A block
// starts after its counter is stored, so the counter is right wherever it can be seen.
void DebugInfo::in_loop(ValueBuilder& builder, const ir::Expr& variable, llvm::Value* counter,
                        llvm::function_ref<void(llvm::Value*)> emit) {
  llvm::DILocalScope* outer = scope_;
  scope_ = writer_.createLexicalBlock(outer, file_, line_, 0);
  llvm::AllocaInst* copy = declare(builder, variable->name, describe(ir::kInt64), counter);
  // If LLVM could see through it, it would move addresses out of the loop, and breakpoints too.
  emit(builder.CreateLoad(counter->getType(), copy, /*isVolatile=*/true));
  scope_ = outer;
  builder.SetCurrentDebugLocation(here());
}

llvm::DILocation* DebugInfo::here() const {
  return llvm::DILocation::get(scope_->getContext(), line_, 0, scope_);
}

llvm::DIType* DebugInfo::describe(ir::Type type) {
  namespace dwarf = llvm::dwarf;
  // Debuggers do not agree on 16-bit floats, so those show as their bits.
  unsigned encoding = type.is_signed() ? dwarf::DW_ATE_signed : dwarf::DW_ATE_unsigned;
  if (type.is_float() && !type.is_half()) encoding = dwarf::DW_ATE_float;
  return writer_.createBasicType(to_string(type), static_cast<uint64_t>(type.bytes()) * 8,
                                 encoding);
}

void DebugInfo::show(ValueBuilder& builder, const ir::Buffer& buffer, llvm::Value* address) {
  declare(builder, buffer->name, writer_.createPointerType(describe(buffer->type), 64), address);
}

void DebugInfo::show(ValueBuilder& builder, const ir::Expr& variable, llvm::Value* value) {
  declare(builder, variable->name, describe(ir::kInt64), value);
}

llvm::AllocaInst* DebugInfo::declare(ValueBuilder& builder, const std::string& name,
                                     llvm::DIType* type, llvm::Value* value) {
  // A copy on the stack can be read long after the code has reused the register.
  llvm::AllocaInst* copy = builder.stack_slot(value->getType());
  builder.CreateStore(value, copy, /*isVolatile=*/true);
  writer_.insertDeclare(copy, writer_.createAutoVariable(scope_, c_name(name), file_, line_, type),
                        writer_.createExpression(), here(), builder.GetInsertBlock());
  return copy;
}

}  // namespace einforge::codegen
