#include "codegen/llvm/values.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <array>

#include "ir/instructions.h"
#include "ir/print.h"
#include "support/error.h"

namespace einforge::codegen {

using ir::MathFn;
using ir::Op;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

namespace {

llvm::Type* with_lanes(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

Value* allow_fusion(Value* value) {
  if (auto* instruction = llvm::dyn_cast<llvm::Instruction>(value)) {
    instruction->setHasAllowContract(true);
  }
  return value;
}

/// The vector whose neighbouring lanes, `group` at a time, were picked out and joined into `words`.
/// Null if they were made in another way. LLVM sees this only for some widths.
Value* source_of_words(Value* words, int group) {
  const auto operation = [](Value* value, unsigned code) {
    auto* made = llvm::dyn_cast<llvm::Instruction>(value);
    return made != nullptr && made->getOpcode() == code ? made : nullptr;
  };
  Value* source = nullptr;
  for (int k = group; k-- > 0;) {
    Value* part = words;
    if (k > 0) {
      llvm::Instruction* join = operation(words, llvm::Instruction::Or);
      llvm::Instruction* shift =
          join ? operation(join->getOperand(1), llvm::Instruction::Shl) : nullptr;
      if (!shift ||
          shift->getOperand(1) != llvm::ConstantInt::get(words->getType(), k * 32 / group)) {
        return nullptr;
      }
      part = shift->getOperand(0);
      words = join->getOperand(0);
    }
    llvm::Instruction* widened = operation(part, llvm::Instruction::ZExt);
    auto* picked =
        widened ? llvm::dyn_cast<llvm::ShuffleVectorInst>(widened->getOperand(0)) : nullptr;
    if (!picked || (source && source != picked->getOperand(0))) return nullptr;
    source = picked->getOperand(0);
    const llvm::ArrayRef<int> picks = picked->getShuffleMask();
    for (int lane = 0; lane < std::ssize(picks); ++lane) {
      if (picks[lane] != (lane * group) + k) return nullptr;
    }
  }
  const llvm::Type* type = source->getType();
  const bool fits = static_cast<int>(type->getScalarSizeInBits()) * group == 32 &&
                    type->getPrimitiveSizeInBits() == words->getType()->getPrimitiveSizeInBits();
  return fits ? source : nullptr;
}

}  // namespace

llvm::Type* ValueBuilder::type_of(ir::Type type) {
  if (!type.is_float() || type.is_half()) return with_lanes(getIntNTy(type.bits), type.lanes);
  return with_lanes(type.bits == 32 ? getFloatTy() : getDoubleTy(), type.lanes);
}

Value* ValueBuilder::splat(Value* value, int lanes) {
  return lanes == 1 || value->getType()->isVectorTy() ? value : CreateVectorSplat(lanes, value);
}

Value* ValueBuilder::any(Value* condition) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(condition->getType());
  if (vector == nullptr) return condition;
  // A shuffle's free lane is poison to LLVM, and would spread to the whole answer.
  return CreateIsNotNull(
      CreateBitCast(CreateFreeze(condition), getIntNTy(vector->getNumElements())));
}

llvm::BasicBlock* ValueBuilder::new_block(const char* name) {
  return llvm::BasicBlock::Create(getContext(), name, GetInsertBlock()->getParent());
}

llvm::AllocaInst* ValueBuilder::stack_slot(llvm::Type* type) {
  const InsertPointGuard restore(*this);
  llvm::BasicBlock& entry = GetInsertBlock()->getParent()->getEntryBlock();
  SetInsertPoint(&entry, entry.begin());
  return CreateAlloca(type);
}

void ValueBuilder::counted_loop(Value* begin, Value* end, llvm::function_ref<void(Value*)> body) {
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* head = new_block("loop");
  CreateBr(head);
  SetInsertPoint(head);
  llvm::PHINode* counter = CreatePHI(begin->getType(), 2);
  counter->addIncoming(begin, before);
  body(counter);
  Value* next = CreateNSWAdd(counter, llvm::ConstantInt::get(begin->getType(), 1));
  counter->addIncoming(next, GetInsertBlock());
  llvm::BasicBlock* after = new_block("after");
  CreateCondBr(CreateICmpNE(next, end), head, after);
  SetInsertPoint(after);
}

Value* ValueBuilder::compute(const ir::Expr& e, Values args) {
  const ir::Type type = e.type();
  switch (e.op()) {
    case Op::Const: return constant(e);
    case Op::Cast: return convert(args[0], e[0].type(), type);
    case Op::Bitcast: return CreateBitCast(args[0], type_of(type));
    case Op::Not: return CreateNot(args[0]);
    case Op::Select: return CreateSelect(args[0], args[1], args[2]);
    case Op::Math: return math(e, args);
    case Op::Call: return call(e, args);
    case Op::Dot: return dot(e, args);
    case Op::Ramp: return ramp(type, args[0], args[1]);
    case Op::Broadcast: return splat(args[0], type.lanes);
    case Op::Shuffle: return shuffle(e, args);
    default:
      ensure(args.size() == 2 && !e[0].type().is_half(), "only legal operations reach LLVM");
      if (e.op() == Op::Mul && e->is_exact()) return CreateFMul(args[0], args[1]);
      return e[0].type().is_float() ? float_binary(e.op(), args[0], args[1])
                                    : integer_binary(e.op(), e[0].type(), args[0], args[1]);
  }
}

Value* ValueBuilder::constant(const ir::Expr& e) {
  const ir::Type type = e.type();
  if (!type.is_float()) return getInt(llvm::APInt(64, e->integer).zextOrTrunc(type.bits));
  if (!type.is_half()) return llvm::ConstantFP::get(type_of(type), e->real);
  llvm::Type* half = type == ir::kFloat16 ? getHalfTy() : getBFloatTy();
  return CreateBitCast(llvm::ConstantFP::get(half, e->real), getInt16Ty());
}

Value* ValueBuilder::convert(Value* value, ir::Type from, ir::Type to) {
  llvm::Type* target = type_of(to);
  if (from.is_half() || to.is_half()) {
    ensure(from.code == ir::TypeCode::Float && to.code == from.code && from.bits + to.bits == 48,
           "a 16-bit float converts only between float16 and float32");
    llvm::Type* half = with_lanes(getHalfTy(), to.lanes);
    return from.is_half() ? CreateFPExt(CreateBitCast(value, half), target)
                          : CreateBitCast(CreateFPTrunc(value, half), target);
  }
  if (from.is_float()) {
    if (to.is_float()) return CreateFPCast(value, target);
    return to.is_signed() ? CreateFPToSI(value, target) : CreateFPToUI(value, target);
  }
  if (!to.is_float()) return CreateIntCast(value, target, from.is_signed());
  return from.is_signed() ? CreateSIToFP(value, target) : CreateUIToFP(value, target);
}

Value* ValueBuilder::float_binary(Op op, Value* a, Value* b) {
  switch (op) {
    case Op::Add: return allow_fusion(CreateFAdd(a, b));
    case Op::Sub: return allow_fusion(CreateFSub(a, b));
    case Op::Mul: return allow_fusion(CreateFMul(a, b));
    case Op::Div:
      if (!a->getType()->isVectorTy()) return CreateFDiv(a, b);
      // LLVM 19 takes a lane that is known to be 0 / 0 for 0, and drops a select that clears it.
      return CreateArithmeticFence(CreateFDiv(a, b), a->getType());
    case Op::Min: return CreateMinimum(a, b);
    case Op::Max: return CreateMaximum(a, b);
    case Op::Lt: return CreateFCmpOLT(a, b);
    case Op::Le: return CreateFCmpOLE(a, b);
    case Op::Eq: return CreateFCmpOEQ(a, b);
    case Op::Ne: return a == b ? CreateFCmpUNO(a, b) : CreateFCmpUNE(a, b);
    default: internal_error("not an operator on floats");
  }
}

Value* ValueBuilder::integer_binary(Op op, ir::Type type, Value* a, Value* b) {
  const bool is_signed = type.is_signed();
  const bool never_wraps = type.is_index();
  switch (op) {
    case Op::Add: return CreateAdd(a, b, "", false, never_wraps);
    case Op::Sub: return CreateSub(a, b, "", false, never_wraps);
    case Op::Mul: return CreateMul(a, b, "", false, never_wraps);
    case Op::Div: return is_signed ? CreateSDiv(a, b) : CreateUDiv(a, b);
    case Op::Min: return CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Op::Max: return CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Op::Lt: return is_signed ? CreateICmpSLT(a, b) : CreateICmpULT(a, b);
    case Op::Le: return is_signed ? CreateICmpSLE(a, b) : CreateICmpULE(a, b);
    case Op::Eq: return CreateICmpEQ(a, b);
    case Op::Ne: return CreateICmpNE(a, b);
    case Op::And:
    case Op::BitAnd: return CreateAnd(a, b);
    case Op::Or:
    case Op::BitOr: return CreateOr(a, b);
    case Op::BitXor: return CreateXor(a, b);
    case Op::Shl: return CreateShl(a, b);
    case Op::Shr: return is_signed ? CreateAShr(a, b) : CreateLShr(a, b);
    default: internal_error("not a legal operator on integers");
  }
}

Value* ValueBuilder::math(const ir::Expr& e, Values args) {
  const ir::Type type = e.type();
  if (type.is_integer()) {
    ensure(e->math_fn() == MathFn::Abs, "only abs takes integers");
    return type.is_signed() ? CreateBinaryIntrinsic(intrinsic::abs, args[0], getFalse()) : args[0];
  }
  const auto apply = [&](intrinsic::ID id) {
    return CreateIntrinsic(id, {type_of(type)}, {args.data(), args.size()});
  };
  switch (e->math_fn()) {
    case MathFn::Abs: return apply(intrinsic::fabs);
    case MathFn::Sqrt: return apply(intrinsic::sqrt);
    case MathFn::Floor: return apply(intrinsic::floor);
    case MathFn::Ceil: return apply(intrinsic::ceil);
    case MathFn::Trunc: return apply(intrinsic::trunc);
    case MathFn::Rint: return apply(intrinsic::roundeven);
    case MathFn::CopySign: return apply(intrinsic::copysign);
    case MathFn::Fma: return apply(intrinsic::fma);
    case MathFn::Scale: return scale(type, args);
    default: internal_error(fmt::format("{} was not legalised", ir::to_string(e->math_fn())));
  }
}

Value* ValueBuilder::in_pieces(Values args, int lanes, int width,
                               llvm::function_ref<Value*(Values)> instruction) {
  if (lanes == width) return instruction(args);
  Value* result = nullptr;
  for (int first = 0; first < lanes; first += width) {
    // Spare lanes repeat the last one, because leftovers in a register could be slow subnormals.
    llvm::SmallVector<int, 64> picks;
    for (int i = 0; i < width; ++i) picks.push_back(std::min(first + i, lanes - 1));
    llvm::SmallVector<Value*, 3> piece;
    for (Value* arg : args) {
      piece.push_back(lanes == 1 ? splat(arg, width) : CreateShuffleVector(arg, picks));
    }
    Value* part = instruction(piece);
    if (lanes == 1) return CreateExtractElement(part, uint64_t{0});

    llvm::SmallVector<int, 64> spread;
    llvm::SmallVector<int, 64> merge;
    for (int i = 0; i < lanes; ++i) {
      spread.push_back(i >= first && i < first + width ? i - first : -1);
      merge.push_back(i < first ? i : lanes + i);
    }
    part = CreateShuffleVector(part, spread);
    result = result == nullptr ? part : CreateShuffleVector(result, part, merge);
  }
  return result;
}

Value* ValueBuilder::scale(ir::Type type, Values args) {
  static constexpr std::array kSingle{intrinsic::x86_avx512_mask_scalef_ps_128,
                                      intrinsic::x86_avx512_mask_scalef_ps_256,
                                      intrinsic::x86_avx512_mask_scalef_ps_512};
  static constexpr std::array kDouble{intrinsic::x86_avx512_mask_scalef_pd_128,
                                      intrinsic::x86_avx512_mask_scalef_pd_256,
                                      intrinsic::x86_avx512_mask_scalef_pd_512};
  constexpr int kCurrentRounding = 4;
  size_t size = 0;
  while (size < 2 && (16 << size) < type.bytes() * type.lanes) ++size;
  const int width = (16 << size) / type.bytes();
  return in_pieces(args, type.lanes, width, [&](Values piece) {
    Value* all_lanes = llvm::Constant::getAllOnesValue(getIntNTy(std::max(width, 8)));
    llvm::SmallVector<Value*, 5> operands{piece[0], piece[1], piece[0], all_lanes};
    if (size == 2) operands.push_back(getInt32(kCurrentRounding));
    return CreateIntrinsic((type.bits == 32 ? kSingle : kDouble)[size], {}, operands);
  });
}

Value* ValueBuilder::dot(const ir::Expr& e, Values args) {
  const ir::DotInstruction& instruction = ir::dot_instructions()[e->integer];
  const int width = instruction.vector_bytes / 4;
  const bool is_512 = instruction.vector_bytes == 64;
  const auto direct = [&](Value* words) {
    Value* source = source_of_words(words, instruction.group);
    return source != nullptr ? CreateBitCast(source, words->getType()) : words;
  };
  const llvm::SmallVector<Value*, 3> operands{args[0], direct(args[1]), direct(args[2])};
  return in_pieces(operands, e.type().lanes, width, [&](Values piece) -> Value* {
    const auto of_words = [&](intrinsic::ID id) {
      return CreateIntrinsic(id, {}, {piece[0], piece[1], piece[2]});
    };
    if (instruction.name == "vpdpbusd") {
      return of_words(is_512 ? intrinsic::x86_avx512_vpdpbusd_512
                             : intrinsic::x86_avx512_vpdpbusd_256);
    }
    if (instruction.name == "vpdpwssd") {
      return of_words(is_512 ? intrinsic::x86_avx512_vpdpwssd_512
                             : intrinsic::x86_avx512_vpdpwssd_256);
    }
    llvm::Type* element = instruction.a.is_float() ? getBFloatTy() : type_of(instruction.a);
    llvm::Type* narrow = with_lanes(element, width * instruction.group);
    Value* a = CreateBitCast(piece[1], narrow);
    Value* b = CreateBitCast(piece[2], narrow);
    if (instruction.name == "vpmaddwd") {
      const auto id = is_512 ? intrinsic::x86_avx512_pmaddw_d_512 : intrinsic::x86_avx2_pmadd_wd;
      return CreateAdd(piece[0], CreateIntrinsic(id, {}, {a, b}));
    }
    if (instruction.is_halved) {
      const auto id =
          is_512 ? intrinsic::x86_avx512_pmaddubs_w_512 : intrinsic::x86_avx2_pmadd_ub_sw;
      Value* pairs = CreateIntrinsic(id, {}, {a, b});
      return CreateBitCast(CreateAdd(CreateBitCast(piece[0], pairs->getType()), pairs),
                           piece[0]->getType());
    }
    if (instruction.name == "vdpbf16ps")
      return CreateIntrinsic(intrinsic::x86_avx512bf16_dpbf16ps_512, {}, {piece[0], a, b});
    const bool is_float = instruction.name == "bfdot";
    ensure(is_float || instruction.name == "sdot", "every dot instruction has an intrinsic");
    return CreateIntrinsic(is_float ? intrinsic::aarch64_neon_bfdot : intrinsic::aarch64_neon_sdot,
                           {piece[0]->getType(), narrow}, {piece[0], a, b});
  });
}

Value* ValueBuilder::call(const ir::Expr& e, Values args) {
  llvm::SmallVector<llvm::Type*, 3> parameters;
  for (Value* arg : args) parameters.push_back(arg->getType()->getScalarType());
  llvm::Type* result = type_of(e.type().element());
  const llvm::FunctionCallee callee = GetInsertBlock()->getModule()->getOrInsertFunction(
      e->name, llvm::FunctionType::get(result, parameters, false));
  const auto call_once = [&](llvm::ArrayRef<Value*> scalars) {
    llvm::CallInst* instruction = CreateCall(callee, scalars);
    instruction->setDoesNotAccessMemory();
    instruction->setDoesNotThrow();
    instruction->addFnAttr(llvm::Attribute::WillReturn);
    instruction->addFnAttr(llvm::Attribute::NoBuiltin);
    return instruction;
  };
  if (!e.type().is_vector()) return call_once({args.data(), args.size()});

  // A loop over lanes in memory compiles far faster than a call for each.
  llvm::SmallVector<Value*, 3> inputs;
  for (Value* arg : args) {
    inputs.push_back(stack_slot(arg->getType()));
    CreateStore(arg, inputs.back());
  }
  Value* output = stack_slot(type_of(e.type()));
  counted_loop(getInt64(0), getInt64(e.type().lanes), [&](Value* lane) {
    llvm::SmallVector<Value*, 3> scalars;
    for (size_t i = 0; i < inputs.size(); ++i) {
      scalars.push_back(CreateLoad(parameters[i], CreateGEP(parameters[i], inputs[i], lane)));
    }
    Value* value = call_once(scalars);
    CreateStore(value, CreateGEP(result, output, lane));
  });
  return CreateLoad(type_of(e.type()), output);
}

Value* ValueBuilder::ramp(ir::Type type, Value* base, Value* stride) {
  ensure(type.is_integer(), "a ramp is of integers");
  Value* steps = CreateMul(CreateStepVector(type_of(type)), splat(stride, type.lanes));
  return CreateAdd(splat(base, type.lanes), steps);
}

Value* ValueBuilder::shuffle(const ir::Expr& e, Values args) {
  const int lanes = e[0].type().lanes;
  const auto lane_of = [&](int pick) {
    Value* source = args[std::max(pick, 0) / lanes];
    return lanes == 1 ? source : CreateExtractElement(source, std::max(pick, 0) % lanes);
  };
  if (e->picks.size() == 1) return lane_of(e->picks[0]);
  if (lanes > 1) return CreateShuffleVector(args.front(), args.back(), e->picks);
  return CreateShuffleVector(CreateInsertElement(splat(args.front(), 2), args.back(), 1), e->picks);
}

}  // namespace einforge::codegen
