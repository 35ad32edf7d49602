#include "codegen/llvm/memory.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "ir/intrinsics.h"
#include "support/error.h"

namespace einforge::codegen {

using ir::Expr;
using ir::Op;
using llvm::Value;

namespace {

/// The narrowest streaming store, and the alignment that it needs.
constexpr int kStreamBytes = 16;

bool has_stride(const Expr& index, int64_t stride) {
  return index.op() == Op::Ramp && ir::is_const(index[1], stride);
}

/// index = uniform + varying, where only `varying` differs between lanes. It may be null.
struct SplitIndex {
  Expr uniform, varying;
};

/// A gather adds a scalar base for free, and what is left of its index often fits in 32 bits.
SplitIndex split_index(const Expr& index) {
  const Expr zero = ir::index(0);
  if (!index.type().is_vector()) return {index, {}};
  if (index.op() == Op::Broadcast) return {index[0], {}};
  if (index.op() == Op::Ramp) return {index[0], ir::ramp(zero, index[1], index.type().lanes)};
  if (index.op() == Op::Add) {
    for (const size_t side : {0, 1}) {
      if (index[side].op() != Op::Broadcast) continue;
      const SplitIndex other = split_index(index[1 - side]);
      return {other.uniform + index[side][0], other.varying};
    }
  }
  return {zero, index};
}

/// The largest power of two that divides a size.
llvm::Align alignment_of(int64_t bytes) { return llvm::commonAlignment(llvm::Align(64), bytes); }

}  // namespace

llvm::MDNode* Memory::new_alias_tag() {
  // Each buffer gets a type of its own, which tells LLVM that no two overlap. It does what noalias
  // parameters would, without a second function to compile.
  llvm::MDBuilder metadata(builder_.getContext());
  llvm::MDNode* type = metadata.createTBAAScalarTypeNode(std::to_string(alias_tags_++),
                                                         metadata.createTBAARoot("buffers"));
  return metadata.createTBAAStructTagNode(type, type, 0);
}

void Memory::bind(const ir::Buffer& buffer, Value* address) {
  // An argument may start at any byte.
  storage_[buffer] = {address, llvm::Align(1), new_alias_tag()};
}

void Memory::stream(const ir::Buffer& buffer) {
  storage_.at(buffer).streams = true;
  has_streams_ = true;
}

void Memory::finish_streams() {
  // Arm's usual barriers order streaming stores too.
  if (has_streams_ && machine_.triple.starts_with("x86_64"))
    builder_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {}, {});
}

// The caller's tensors and their rows may start anywhere. The test is foreseen, and the processor
// joins the pieces of a cache line, so wider stores would gain nothing.
void Memory::store_streaming(const Storage& storage, Value* value, Value* address) {
  Value* offset =
      builder_.CreateAnd(builder_.CreatePtrToInt(address, builder_.getInt64Ty()), kStreamBytes - 1);
  llvm::BasicBlock* aligned = builder_.new_block("aligned");
  llvm::BasicBlock* unaligned = builder_.new_block("unaligned");
  llvm::BasicBlock* join = builder_.new_block("stored");
  builder_.CreateCondBr(builder_.CreateIsNull(offset), aligned, unaligned);
  for (llvm::BasicBlock* block : {aligned, unaligned}) {
    builder_.SetInsertPoint(block);
    llvm::StoreInst* access = builder_.CreateAlignedStore(value, address, storage.alignment);
    access->setMetadata(llvm::LLVMContext::MD_tbaa, storage.alias_tag);
    if (block == aligned) {
      access->setAlignment(llvm::Align(kStreamBytes));
      llvm::Metadata* one = llvm::ConstantAsMetadata::get(builder_.getInt32(1));
      access->setMetadata(llvm::LLVMContext::MD_nontemporal,
                          llvm::MDNode::get(builder_.getContext(), one));
    }
    builder_.CreateBr(join);
  }
  builder_.SetInsertPoint(join);
}

void Memory::allocate(const ir::Buffer& buffer, bool needs_address) {
  const auto count = ir::as_int(ir::element_count(buffer));
  if (!count) internal_error("a register buffer has a constant size");
  llvm::Type* element = builder_.type_of(buffer->type);
  Storage storage;
  if (needs_address) {
    llvm::AllocaInst* array = builder_.stack_slot(llvm::ArrayType::get(element, *count));
    array->setAlignment(llvm::Align(64));
    storage = {array, alignment_of(buffer->type.bytes()), new_alias_tag()};
  } else {
    for (int64_t i = 0; i < *count; ++i) {
      storage.elements.push_back(builder_.stack_slot(element));
      // Without a first value, an element would seem to be carried around every outer loop.
      builder_.CreateStore(llvm::Constant::getNullValue(element), storage.elements.back());
    }
  }
  storage_[buffer] = std::move(storage);
}

const Memory::Storage& Memory::storage_of(const ir::Buffer& buffer) const {
  const auto found = storage_.find(buffer);
  if (found == storage_.end()) internal_error("buffer " + buffer->name + " has no storage");
  return found->second;
}

llvm::AllocaInst* Memory::element_at(const ir::Buffer& buffer, const Expr& index) const {
  const auto& elements = storage_of(buffer).elements;
  const auto position = static_cast<size_t>(ir::as_int(index).value_or(-1));
  ensure(position < elements.size(), "a register's index is a constant within its buffer");
  return elements[position];
}

Value* Memory::address_of(const ir::Buffer& buffer, const Expr& index) {
  // Never inbounds: prefetches and masked accesses may start outside their buffer.
  llvm::Type* element = builder_.type_of(buffer->type);
  if (buffer->type.code == ir::TypeCode::Opaque) {
    element = llvm::ArrayType::get(
        builder_.getInt8Ty(), static_cast<uint64_t>(buffer->type.bytes()) * buffer->type.lanes);
  }
  const auto [uniform, varying] = split_index(index);
  Value* address = builder_.CreateGEP(element, storage_of(buffer).address, evaluate_(uniform));
  // The freeze keeps LICM from swapping the two steps, which would make every lane a full pointer.
  if (varying)
    return builder_.CreateGEP(element, builder_.CreateFreeze(address), evaluate_(varying));
  return builder_.splat(address, index.type().lanes);
}

Value* Memory::zeros(llvm::Type* type, llvm::Align alignment) {
  llvm::GlobalVariable*& global = zeros_[type];
  if (global == nullptr) {
    global = new llvm::GlobalVariable(*builder_.GetInsertBlock()->getModule(), type, true,
                                      llvm::GlobalValue::PrivateLinkage,
                                      llvm::Constant::getNullValue(type), "zeros");
  }
  global->setAlignment(std::max(alignment, global->getAlign().valueOrOne()));
  return global;
}

// For AVX2, LLVM 19 may drop a mask that turns out constant only while instructions are selected,
// and load every lane. Mixing in a bit that it cannot know to be zero keeps the mask.
Value* Memory::load_mask(const Storage& storage, Value* active) {
  if (machine_.isa != "avx2" || llvm::isa<llvm::Constant>(active)) return active;
  Value* base = builder_.CreatePtrToInt(storage.address, builder_.getInt64Ty());
  Value* never = builder_.CreateICmpEQ(base, builder_.getInt64(-1));
  const auto lanes = llvm::cast<llvm::FixedVectorType>(active->getType())->getNumElements();
  return builder_.CreateXor(active, builder_.CreateVectorSplat(lanes, never));
}

Value* Memory::load(const ir::Buffer& buffer, const Expr& index, const Expr& mask) {
  const Storage& storage = storage_of(buffer);
  const int lanes = index.type().lanes;
  llvm::Type* type = builder_.type_of(buffer->type.with_lanes(buffer->type.lanes * lanes));
  if (storage.address == nullptr) return builder_.CreateLoad(type, element_at(buffer, index));

  const bool has_lane_mask = mask && mask.type().is_vector();
  if (index.op() == Op::Broadcast && !has_lane_mask) {
    return builder_.splat(load(buffer, index[0], mask), lanes);
  }
  if (has_stride(index, -1) && !has_lane_mask) {
    Value* forward = load(buffer, ir::ramp(index[0] - (lanes - 1), ir::index(1), lanes), mask);
    return builder_.CreateVectorReverse(forward);
  }

  Value* active = mask ? evaluate_(mask) : builder_.getTrue();
  Value* zero = llvm::Constant::getNullValue(type);
  llvm::Instruction* access = nullptr;
  if (lanes > 1 && !has_stride(index, 1)) {
    access = builder_.CreateMaskedGather(type, address_of(buffer, index), storage.alignment,
                                         builder_.splat(active, lanes), zero);
  } else {
    Value* address = address_of(buffer, lanes > 1 ? index[0] : index);
    if (has_lane_mask) {
      access = builder_.CreateMaskedLoad(type, address, storage.alignment,
                                         load_mask(storage, active), zero);
    } else {
      if (mask) address = builder_.CreateSelect(active, address, zeros(type, storage.alignment));
      access = builder_.CreateAlignedLoad(type, address, storage.alignment);
    }
  }
  access->setMetadata(llvm::LLVMContext::MD_tbaa, storage.alias_tag);
  return access;
}

void Memory::store(const ir::Buffer& buffer, const Expr& index, Value* value, const Expr& mask) {
  const Storage& storage = storage_of(buffer);
  const int lanes = index.type().lanes;
  const int value_lanes = buffer->type.lanes * lanes;
  value = builder_.splat(value, value_lanes);
  ensure(value->getType() == builder_.type_of(buffer->type.with_lanes(value_lanes)),
         "a stored value has the type of its place");
  Value* active = mask ? builder_.splat(evaluate_(mask), value_lanes) : nullptr;
  if (storage.address == nullptr) {
    Value* element = element_at(buffer, index);
    if (mask) {
      value = builder_.CreateSelect(active, value, builder_.CreateLoad(value->getType(), element));
    }
    builder_.CreateStore(value, element);
    return;
  }

  llvm::Instruction* access = nullptr;
  if (lanes > 1 && !has_stride(index, 1)) {
    access =
        builder_.CreateMaskedScatter(value, address_of(buffer, index), storage.alignment, active);
  } else {
    Value* address = address_of(buffer, lanes > 1 ? index[0] : index);
    if (mask) {
      ensure(value_lanes > 1, "only a vector store has a mask");
      access = builder_.CreateMaskedStore(value, address, storage.alignment, active);
    } else if (storage.streams && lanes > 1 && lanes * buffer->type.bytes() % kStreamBytes == 0) {
      return store_streaming(storage, value, address);
    } else {
      access = builder_.CreateAlignedStore(value, address, storage.alignment);
    }
  }
  access->setMetadata(llvm::LLVMContext::MD_tbaa, storage.alias_tag);
}

void Memory::prefetch(const ir::Buffer& buffer, const Expr& index) {
  if (storage_of(buffer).address == nullptr) return;
  Value* address = address_of(buffer, index);
  if (index.type().is_vector()) address = builder_.CreateExtractElement(address, uint64_t{0});
  Value* for_reading = builder_.getInt32(0);
  Value* into_l1 = builder_.getInt32(3);
  Value* of_data = builder_.getInt32(1);
  builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {address->getType()},
                           {address, for_reading, into_l1, of_data});
}

}  // namespace einforge::codegen
