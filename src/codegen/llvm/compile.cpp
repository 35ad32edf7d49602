#include "codegen/llvm/compile.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/TypeBasedAliasAnalysis.h>
#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include <map>
#include <new>

#include "codegen/llvm/debug_info.h"
#include "codegen/llvm/function.h"
#include "codegen/native.h"
#include "ir/intrinsics.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::codegen {
namespace {

/// Thrown through LLVM's frames, in place of its abort.
struct FatalError {
  std::string reason;
};

/// This copy of LLVM is private to the library, so its global state is ours to set.
void initialize_llvm() {
  [[maybe_unused]] static const bool done = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { throw FatalError{reason}; });
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
    return true;
  }();
}

bool is_x86(const Machine& machine) { return machine.triple.starts_with("x86_64"); }

/// Building one takes longer than compiling a small kernel, and threads cannot share it.
std::unique_ptr<llvm::TargetMachine>& target_for(const Machine& machine) {
  std::string features;
  for (const std::string& feature : machine.features) features += "+" + feature + ",";
  thread_local std::map<std::string, std::unique_ptr<llvm::TargetMachine>> targets;
  auto& target = targets[machine.triple + features];
  if (target) return target;

  std::string problem;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(machine.triple, problem);
  if (backend == nullptr) fail("no code can be made for '{}': {}", machine.triple, problem);
  // A processor's name would bring its features with it.
  target.reset(backend->createTargetMachine(machine.triple, is_x86(machine) ? "x86-64" : "generic",
                                            features, {}, llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                            llvm::CodeGenOptLevel::Default));
  return target;
}

void tune(llvm::Function& function, const Machine& machine) {
  function.addFnAttr("tune-cpu", machine.cpu);
  // Otherwise LLVM splits 512-bit vectors in two for CPUs that once slowed down to run them.
  const std::string bits = std::to_string(machine.vector_bytes * 8);
  function.addFnAttr("prefer-vector-width", bits);
  function.addFnAttr("min-legal-vector-width", bits);
}

/// On x86, instruction selection gathers loads of neighbouring addresses, even across the steps of
/// an unrolled product, whose tile then spills. It leaves a volatile load where it is.
void pin_shared_factors(llvm::Function& function) {
  const auto is_product = [](const llvm::User* user) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(user);
    return llvm::Operator::getOpcode(user) == llvm::Instruction::FMul ||
           (call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::fmuladd);
  };
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    if (load != nullptr && load->getType()->isVectorTy() && load->hasNUsesOrMore(3) &&
        llvm::all_of(load->users(), is_product)) {
      load->setVolatile(true);
    }
  }
}

/// One module on its way to machine code.
class Compilation {
 public:
  Compilation(const Machine& machine, llvm::TargetMachine& target)
      : target_(static_cast<llvm::LLVMTargetMachine&>(target)) {
    context_.setDiscardValueNames(!dumps_enabled());
    // Without a handler, LLVM prints its diagnostics and exits on an error.
    context_.setDiagnosticHandlerCallBack([](const llvm::DiagnosticInfo* diagnostic, void*) {
      if (diagnostic->getSeverity() != llvm::DS_Error) return;
      std::string reason;
      llvm::raw_string_ostream stream(reason);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      diagnostic->print(printer);
      throw FatalError{reason};
    });
    module_.setTargetTriple(machine.triple);
    module_.setDataLayout(target_.createDataLayout());
  }

  void translate(const ModuleFiller& fill) {
    const PassTimer timer("translate to LLVM");
    fill(module_);
    std::string problems;
    llvm::raw_string_ostream stream(problems);
    if (llvm::verifyModule(module_, &stream)) internal_error("invalid LLVM IR: " + problems);
  }

  /// Lowering has already tiled, unrolled and vectorised, so little is left to do.
  void optimize() {
    const PassTimer timer("optimise in LLVM");
    add_analyses(optimizer_);
    optimizer_.add(llvm::createTypeBasedAAWrapperPass());
    optimizer_.add(llvm::createPromoteMemoryToRegisterPass());
    optimizer_.add(llvm::createEarlyCSEPass(/*UseMemorySSA=*/true));
    optimizer_.add(llvm::createCFGSimplificationPass());
    optimizer_.add(llvm::createLICMPass());
    optimizer_.run(module_);
    if (!target_.getTargetTriple().isX86()) return;
    for (llvm::Function& function : module_) pin_shared_factors(function);
  }

  [[nodiscard]] std::string llvm_text() const {
    std::string text;
    llvm::raw_string_ostream stream(text);
    module_.print(stream, nullptr);
    return text;
  }

  std::string generate(llvm::CodeGenFileType format) {
    const PassTimer timer("generate machine code");
    add_analyses(generator_);
    auto* info = new llvm::MachineModuleInfoWrapperPass(&target_);
    llvm::TargetPassConfig* config = target_.createPassConfig(generator_);
    config->setDisableVerify(true);
    drop_idle_passes(*config);
    generator_.add(config);
    generator_.add(info);
    ensure(!config->addISelPasses(), "LLVM can select instructions");
    config->addMachinePasses();
    config->setInitialized();
    ensure(
        !target_.addAsmPrinter(generator_, stream_, nullptr, format, info->getMMI().getContext()),
        "LLVM can write this format");
    generator_.add(llvm::createFreeMachineFunctionPass());
    generator_.run(module_);
    return {output_.begin(), output_.end()};
  }

 private:
  void add_analyses(llvm::legacy::PassManager& passes) const {
    passes.add(new llvm::TargetLibraryInfoWrapperPass(target_.getTargetTriple()));
    passes.add(llvm::createTargetTransformInfoWrapperPass(target_.getTargetIRAnalysis()));
  }

  /// The emitter's order already needs few registers, and every CPU that we target reorders.
  static void drop_idle_passes(llvm::TargetPassConfig& config) {
    for (const char* pass : {&llvm::MachineSchedulerID, &llvm::PostMachineSchedulerID,
                             &llvm::PostRASchedulerID, &llvm::MachineCombinerID}) {
      config.disablePass(pass);
    }
  }

  llvm::LLVMTargetMachine& target_;
  llvm::LLVMContext context_;
  llvm::Module module_{"kernel", context_};
  llvm::SmallVector<char, 0> output_;
  llvm::raw_svector_ostream stream_{output_};
  llvm::legacy::PassManager optimizer_, generator_;
};

std::string compile(const ModuleFiller& fill, const Machine& machine,
                    llvm::CodeGenFileType format) {
  initialize_llvm();
  std::unique_ptr<llvm::TargetMachine>& target = target_for(machine);
  auto compilation = std::make_unique<Compilation>(machine, *target);
  // What LLVM was working on when it stopped half way is not safe to destroy or to use again.
  const auto abandon = [&] {
    std::ignore = compilation.release();
    std::ignore = target.release();
  };
  try {
    compilation->translate(fill);
    compilation->optimize();
    if (dumps_enabled() && format == llvm::CodeGenFileType::ObjectFile) {
      dump("LLVM IR", compilation->llvm_text());
    }
    return compilation->generate(format);
  } catch (const FatalError& error) {
    abandon();
    internal_error("LLVM failed: " + error.reason);
  } catch (const std::bad_alloc&) {
    abandon();
    throw;
  }
}

std::string compile(const std::vector<ir::Function>& functions, const Machine& machine,
                    llvm::CodeGenFileType format) {
  const auto fill = [&](llvm::Module& module) {
    for (const ir::Function& function : functions)
      tune(emit_function(function, module, machine), machine);
  };
  return compile(fill, machine, format);
}

}  // namespace

std::string compile_filled(const ModuleFiller& fill, const Machine& machine) {
  return compile(fill, machine, llvm::CodeGenFileType::ObjectFile);
}

std::string compile_object(const std::vector<ir::Function>& functions, const Machine& machine) {
  std::string object = compile(functions, machine, llvm::CodeGenFileType::ObjectFile);
  if (dumps_enabled()) dump("assembly", compile_assembly(functions, machine));
  return object;
}

std::string compile_for_debugger(const std::vector<ir::Function>& functions, const Machine& machine,
                                 const SourceLines& source) {
  const auto fill = [&](llvm::Module& module) {
    DebugInfo debug(module, source);
    for (const ir::Function& function : functions) {
      tune(emit_function(function, module, machine, &debug), machine);
    }
    debug.finish();
  };
  return compile_filled(fill, machine);
}

std::string compile_assembly(const std::vector<ir::Function>& functions, const Machine& machine) {
  return compile(functions, machine, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace einforge::codegen
