#include "codegen/llvm/function.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <unordered_set>

#include "codegen/llvm/amx.h"
#include "codegen/llvm/debug_info.h"
#include "codegen/llvm/externs.h"
#include "codegen/llvm/lockstep.h"
#include "codegen/llvm/memory.h"
#include "codegen/llvm/values.h"
#include "ir/calls.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace einforge::codegen {
namespace {

using ir::Expr;
using ir::Op;
using llvm::BasicBlock;
using llvm::Value;

enum Parameter : uint8_t { kBuffers, kScalars, kBegin, kEnd, kFault };

const Expr& only_index(const ir::Exprs& indices) {
  ensure(indices.size() == 1, "buffers are flat");
  return indices[0];
}

/// The buffers with an access that is not one whole element at a constant place inside them.
std::unordered_set<ir::Buffer> buffers_needing_addresses(const ir::Stmt& body) {
  std::unordered_set<ir::Buffer> found;
  const auto note = [&](const ir::Buffer& buffer, const Expr& index) {
    if (buffer->scope != ir::Scope::Register) return;
    const bool is_fixed = index.op() == Op::Const && index->integer >= 0 &&
                          index->integer < ir::as_int(ir::element_count(buffer));
    if (!is_fixed) found.insert(buffer);
  };
  ir::visit(body, [&](const ir::Stmt& stmt) {
    if (const auto* store = ir::as<ir::Store>(stmt)) {
      note(store->buffer, only_index(store->indices));
    }
  });
  ir::visit(ir::exprs_of(body), [&](const Expr& e) {
    if (e.op() == Op::Load) note(e->buffer, only_index(e->args));
    if (e.op() == Op::MaskedLoad || e.op() == Op::Address) found.insert(e->buffer);
    return e->has_load;
  });
  return found;
}

/// The values of expressions that were computed earlier and are still good.
class ValueCache {
 public:
  /// Buffers share the bits of a word, which at worst makes a value be computed again.
  using BufferSet = uint64_t;

  struct Entry {
    Value* value;
    BufferSet reads;
  };

  BufferSet set_of(const ir::Buffer& buffer) {
    const size_t number = numbers_.try_emplace(buffer.get(), numbers_.size()).first->second;
    return BufferSet{1} << (number % 64);
  }

  [[nodiscard]] const Entry* find(const Expr& e) const {
    const auto found = entries_.find(e);
    return found == entries_.end() ? nullptr : &found->second;
  }

  void add(const Expr& e, Entry entry) {
    entries_[e] = entry;
    in_order_.push_back(e);
    if (entry.reads != 0) readers_.push_back(e);
  }

  void forget_readers_of(BufferSet written) {
    std::erase_if(readers_, [&](const Expr& e) {
      const Entry* entry = find(e);
      if (entry != nullptr && (entry->reads & written) == 0) return false;
      entries_.erase(e);
      return true;
    });
  }

  /// Runs `emit`, whose code may be skipped at run time, and then forgets what it computed.
  void in_scope(llvm::function_ref<void()> emit) {
    const size_t before = in_order_.size();
    emit();
    for (; in_order_.size() > before; in_order_.pop_back()) entries_.erase(in_order_.back());
  }

 private:
  std::unordered_map<Expr, Entry> entries_;
  std::unordered_map<const ir::BufferNode*, size_t> numbers_;
  ir::Exprs in_order_;
  ir::Exprs readers_;
};

class FunctionEmitter {
 public:
  FunctionEmitter(const ir::Function& source, llvm::Function& target, const Machine& machine,
                  DebugInfo* debug)
      : source_(source),
        target_(target),
        debug_(debug),
        builder_(target.getContext()),
        memory_(builder_, machine, [this](const Expr& e) { return value_of(e); }),
        need_addresses_(buffers_needing_addresses(source.body)),
        calls_(ir::extern_calls(ir::exprs_of(source.body))) {}

  void emit() {
    builder_.SetInsertPoint(BasicBlock::Create(target_.getContext(), "entry", &target_));
    const auto item = [&](Parameter array, llvm::Type* type, size_t position) {
      Value* address = builder_.CreateConstGEP1_64(type, target_.getArg(array), position);
      return builder_.CreateLoad(type, address);
    };
    for (size_t i = 0; i < source_.buffers.size(); ++i) {
      Value* address = item(kBuffers, builder_.getPtrTy(), i);
      memory_.bind(source_.buffers[i], address);
      if (debug_ != nullptr) debug_->show(builder_, source_.buffers[i], address);
    }
    for (const ir::Buffer& buffer : source_.streamed) memory_.stream(buffer);
    for (size_t i = 0; i < source_.scalars.size(); ++i) {
      bind(source_.scalars[i], item(kScalars, builder_.getInt64Ty(), i));
    }
    if (!calls_.empty()) targets_ = item(kScalars, builder_.getPtrTy(), source_.scalars.size());
    bind(source_.begin, target_.getArg(kBegin));
    bind(source_.end, target_.getArg(kEnd));
    emit(source_.body);
    leave(builder_.getInt32(0));
  }

 private:
  void bind(const Expr& variable, Value* value) {
    cache_.add(variable, {value, 0});
    if (debug_ != nullptr) debug_->show(builder_, variable, value);
  }

  void emit(const ir::Stmt& stmt) {
    if (!stmt) return;
    const auto emit_node = [&] {
      std::visit([this](const auto& node) { this->emit(node); }, stmt->node);
    };
    if (debug_ != nullptr) {
      debug_->locate(builder_, stmt, emit_node);
    } else {
      emit_node();
    }
  }

  void emit(const ir::Seq& seq) {
    for (std::span rest(seq.stmts); !rest.empty();) {
      // The cache forgets any of these that a store outdates.
      const Lockstep next = debug_ == nullptr ? lockstep_of(rest) : Lockstep();
      for (const Expr& part : next.order) value_of(part);
      for (const ir::Stmt& stmt : rest.first(next.statements)) emit(stmt);
      rest = rest.subspan(next.statements);
    }
  }

  void emit(const ir::For& loop) {
    Value* begin = value_of(loop.begin);
    Value* end = value_of(loop.end);
    // The body may overwrite what was loaded before it, and then run again.
    cache_.forget_readers_of(~ValueCache::BufferSet{0});
    const auto run_body = [&](Value* counter) {
      cache_.add(loop.var, {counter, 0});
      emit(loop.body);
    };
    const auto run_loop = [&] {
      builder_.counted_loop(begin, end, [&](Value* counter) {
        if (debug_ != nullptr) {
          debug_->in_loop(builder_, loop.var, counter, run_body);
        } else {
          run_body(counter);
        }
      });
    };
    choose(
        builder_.CreateICmpSLT(begin, end), run_loop, [] {},
        llvm::MDBuilder(target_.getContext()).createBranchWeights(31, 1));
  }

  void emit(const ir::While& loop) {
    cache_.forget_readers_of(~ValueCache::BufferSet{0});
    BasicBlock* test = builder_.new_block("while");
    BasicBlock* body = builder_.new_block("do");
    BasicBlock* after = builder_.new_block("after");
    builder_.CreateBr(test);
    continue_in(test);
    builder_.CreateCondBr(value_of(loop.condition), body, after);
    continue_in(body);
    cache_.in_scope([&] { emit(loop.body); });
    builder_.CreateBr(test);
    continue_in(after);
  }

  void emit(const ir::Evaluate& effect) {
    if (effect.value->is(ir::Intrinsic::TileProduct)) {
      const auto product = ir::TileProduct::of(effect.value);
      emit_tile_product(builder_, product, [this](const Expr& e) { return value_of(e); });
      cache_.forget_readers_of(cache_.set_of(product.sums->buffer));
    } else if (effect.value->has_effect) {
      call_with_effects(effect.value, false);
    } else {
      value_of(effect.value);
    }
  }

  void emit(const ir::If& branch) {
    ensure(!branch.condition.type().is_vector(), "a branch has a scalar condition");
    choose(
        value_of(branch.condition), [&] { emit(branch.then); }, [&] { emit(branch.otherwise); },
        nullptr);
  }

  void emit(const ir::Store& store) {
    memory_.store(store.buffer, only_index(store.indices), value_of(store.value), store.mask);
    cache_.forget_readers_of(cache_.set_of(store.buffer));
  }

  void emit(const ir::Allocate& allocation) {
    memory_.allocate(allocation.buffer, need_addresses_.contains(allocation.buffer));
    cache_.forget_readers_of(cache_.set_of(allocation.buffer));
    emit(allocation.body);
  }

  void emit(const ir::Prefetch& hint) { memory_.prefetch(hint.buffer, only_index(hint.indices)); }

  static void emit(const auto& /*other*/) { internal_error("a statement was not lowered"); }

  void choose(Value* condition, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise, llvm::MDNode* weights) {
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
      cache_.in_scope(known->isOne() ? then : otherwise);
      return;
    }
    BasicBlock* if_true = builder_.new_block("then");
    BasicBlock* if_false = builder_.new_block("else");
    BasicBlock* join = builder_.new_block("join");
    builder_.CreateCondBr(condition, if_true, if_false, weights);
    for (const auto& [block, side] : {std::pair(if_true, then), std::pair(if_false, otherwise)}) {
      continue_in(block);
      cache_.in_scope(side);
      builder_.CreateBr(join);
    }
    continue_in(join);
  }

  /// Keeps blocks in the order of the source, for whoever reads a dump.
  void continue_in(BasicBlock* block) {
    if (block != &target_.back()) block->moveAfter(&target_.back());
    builder_.SetInsertPoint(block);
  }

  llvm::MDNode* unlikely() const {
    return llvm::MDBuilder(target_.getContext()).createUnlikelyBranchWeights();
  }

  Value* value_of(const Expr& e) {
    if (e->has_effect) return call_with_effects(e, true);
    if (const auto* known = cache_.find(e)) {
      reads_ |= known->reads;
      return known->value;
    }
    const ValueCache::BufferSet outer_reads = std::exchange(reads_, 0);
    compute_deep_operands(e);
    Value* value = compute(e);
    cache_.add(e, {value, reads_});
    reads_ |= outer_reads;
    return value;
  }

  /// Works from the bottom up without recursion, because each math function adds dozens of levels.
  void compute_deep_operands(const Expr& root) {
    constexpr int kShallow = 64;
    if (root->depth <= kShallow) return;
    const auto next_operand = [&](const Expr& e) {
      for (size_t i = 0; i < e->args.size(); ++i) {
        const bool is_guarded = e.op() == Op::Guard && i == 1;
        if (!is_guarded && e[i]->depth > kShallow && cache_.find(e[i]) == nullptr) return e[i];
      }
      return Expr();
    };
    for (ir::Exprs path{root};;) {
      if (Expr operand = next_operand(path.back())) {
        path.push_back(std::move(operand));
        continue;
      }
      if (path.size() == 1) return;
      value_of(path.back());
      path.pop_back();
    }
  }

  Value* compute(const Expr& e) {
    switch (e.op()) {
      case Op::Var: internal_error("variable " + e->name + " is not bound");
      case Op::Load:
        reads_ |= cache_.set_of(e->buffer);
        return memory_.load(e->buffer, only_index(e->args), {});
      case Op::MaskedLoad:
        reads_ |= cache_.set_of(e->buffer);
        return memory_.load(e->buffer, e[0], e[1]);
      case Op::Address:
        return builder_.CreatePtrToInt(memory_.address_of(e->buffer, only_index(e->args)),
                                       builder_.getInt64Ty());
      case Op::Guard: return guard(e);
      case Op::Check: return check(e);
      default: {
        if (ir::is_extern_call(e)) return call_where_active(e);
        llvm::SmallVector<Value*, 3> args;
        for (const Expr& arg : e->args) args.push_back(value_of(arg));
        return builder_.compute(e, args);
      }
    }
  }

  void leave(Value* status) {
    memory_.finish_streams();
    builder_.CreateRet(status);
  }

  llvm::SmallVector<Value*> operands_of_call(const Expr& e) {
    llvm::SmallVector<Value*> values;
    for (const Expr& value : ir::values_of(e)) values.push_back(value_of(value));
    return values;
  }

  Value* call(const Expr& e, ValueBuilder::Values values, bool is_used) {
    const auto position = std::ranges::find(calls_, e);
    ensure(position != calls_.end(),
           "only a call has effects, and it is a statement's whole value");
    Value* target = builder_.CreateConstGEP1_64(
        builder_.getInt8Ty(), targets_, (position - calls_.begin()) * sizeof(ir::CallTarget));
    return emit_extern_call(builder_, e, target, values, is_used,
                            [&](Value* status) { leave(status); });
  }

  Value* call_with_effects(const Expr& e, bool is_used) {
    Value* result = call(e, operands_of_call(e), is_used);
    cache_.forget_readers_of(~ValueCache::BufferSet{0});
    return result;
  }

  /// An ir::pure_extern_call(), lane by lane.
  Value* call_where_active(const Expr& e) {
    const llvm::SmallVector<Value*> values = operands_of_call(e);
    Value* active = value_of(e->args.back());
    llvm::Type* type = builder_.type_of(e.type());
    Value* result = builder_.stack_slot(type);
    builder_.CreateStore(llvm::Constant::getNullValue(type), result);
    const auto call_for = [&](Value* lane) {
      const auto scalar = [&](Value* value) {
        return lane != nullptr ? builder_.CreateExtractElement(value, lane) : value;
      };
      const auto make_call = [&] {
        llvm::SmallVector<Value*> scalars;
        for (Value* value : values) scalars.push_back(scalar(value));
        Value* value = call(e, scalars, true);
        if (lane != nullptr) {
          value = builder_.CreateInsertElement(builder_.CreateLoad(type, result), value, lane);
        }
        builder_.CreateStore(value, result);
      };
      choose(scalar(active), make_call, [] {}, nullptr);
    };
    if (e.type().is_vector()) {
      builder_.counted_loop(builder_.getInt64(0), builder_.getInt64(e.type().lanes), call_for);
    } else {
      call_for(nullptr);
    }
    return builder_.CreateLoad(type, result);
  }

  Value* guard(const Expr& e) {
    Value* condition = value_of(e[0]);
    Value* usual = value_of(e[2]);
    Value* blended = nullptr;
    BasicBlock* from_rare = nullptr;
    BasicBlock* from_usual = builder_.GetInsertBlock();
    BasicBlock* rare = builder_.new_block("rare");
    BasicBlock* join = builder_.new_block("join");
    builder_.CreateCondBr(builder_.any(condition), rare, join, unlikely());
    continue_in(rare);
    cache_.in_scope([&] {
      blended = builder_.CreateSelect(condition, value_of(e[1]), usual);
      from_rare = builder_.GetInsertBlock();
    });
    builder_.CreateBr(join);
    continue_in(join);
    llvm::PHINode* result = builder_.CreatePHI(usual->getType(), 2);
    result->addIncoming(usual, from_usual);
    result->addIncoming(blended, from_rare);
    return result;
  }

  Value* check(const Expr& e) {
    Value* index = value_of(e[0]);
    Value* extent = value_of(e[1]);
    // A negative index is a huge unsigned one.
    Value* outside = builder_.CreateICmpUGE(index, value_of(ir::max(e[1], ir::index(0))));
    if (!ir::is_const(e[2], 1)) outside = builder_.CreateLogicalAnd(value_of(e[2]), outside);
    BasicBlock* failed = builder_.new_block("failed");
    BasicBlock* passed = builder_.new_block("passed");
    builder_.CreateCondBr(builder_.any(outside), failed, passed, unlikely());

    continue_in(failed);
    std::array<Value*, 2> fault{index, extent};
    if (e.type().is_vector()) {
      Value* bits = builder_.CreateBitCast(outside, builder_.getIntNTy(e.type().lanes));
      Value* lane = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, builder_.getTrue());
      lane = builder_.CreateZExtOrTrunc(lane, builder_.getInt64Ty());
      for (Value*& part : fault) part = builder_.CreateExtractElement(part, lane);
    }
    for (size_t i = 0; i < fault.size(); ++i) {
      builder_.CreateStore(
          fault[i], builder_.CreateConstGEP1_64(builder_.getInt64Ty(), target_.getArg(kFault), i));
    }
    if (messages_.empty()) messages_ = ir::check_messages(source_);
    const auto position = std::ranges::find(messages_, e->name) - messages_.begin();
    leave(builder_.getInt32(1 + position));

    continue_in(passed);
    return index;
  }

  const ir::Function& source_;
  llvm::Function& target_;
  DebugInfo* debug_;  ///< May be null.
  ValueBuilder builder_;
  Memory memory_;
  std::unordered_set<ir::Buffer> need_addresses_;
  ir::Exprs calls_;
  Value* targets_ = nullptr;  ///< An ir::CallTarget for each of them.
  std::vector<std::string> messages_;
  ValueCache cache_;
  /// What the expression that is being emitted has read so far.
  ValueCache::BufferSet reads_ = 0;
};

}  // namespace

llvm::Function& emit_function(const ir::Function& function, llvm::Module& module,
                              const Machine& machine, DebugInfo* debug) {
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type* pointer = types.getPtrTy();
  auto* signature = llvm::FunctionType::get(
      types.getInt32Ty(), {pointer, pointer, types.getInt64Ty(), types.getInt64Ty(), pointer},
      false);
  llvm::Function* target =
      llvm::Function::Create(signature, llvm::Function::ExternalLinkage, function.name, module);
  ensure(target->getName() == function.name, "functions have different names");
  target->setDoesNotThrow();
  target->setDSOLocal(true);
  if (debug != nullptr) debug->begin_function(function, *target);
  FunctionEmitter(function, *target, machine, debug).emit();
  return *target;
}

}  // namespace einforge::codegen
