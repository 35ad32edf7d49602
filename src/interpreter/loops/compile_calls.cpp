#include <numeric>
#include <tuple>

#include "interpreter/loops/compiler.h"
#include "ir/calls.h"
#include "ir/group_product.h"
#include "ir/intrinsics.h"
#include "ir/print.h"
#include "ir/queries.h"
#include "ir/tile_product.h"
#include "support/error.h"

namespace einforge::interpreter {
namespace {

using ir::Intrinsic;

std::string_view name_of(const ir::Expr& call) { return ir::info_of(call->intrinsic()).name; }

/// The shape of a product that no other intrinsic states: that of its buffers, if each can be a
/// single fragment, and else the commonest.
TileShape shape_by_buffers(const ir::Buffer& sums, const ir::Buffer& left) {
  constexpr int64_t kLargest = 256;
  const auto extent = [](const ir::Buffer& buffer, size_t from_end) {
    const size_t rank = buffer->shape.size();
    return rank < 2 ? 0 : ir::as_int(buffer->shape[rank - from_end]).value_or(0);
  };
  const TileShape shape{extent(sums, 2), extent(sums, 1), extent(left, 1)};
  const bool fits = shape.m > 0 && shape.n > 0 && shape.m <= kLargest / shape.n && shape.k > 0 &&
                    shape.k <= kLargest;
  return fits ? shape : TileShape{16, 16, 16};
}

/// What a block's "fragment_layouts" says of the left (0) or the right (1) factor of its product.
std::optional<bool> stated_layout(const ir::Block* block, size_t factor) {
  if (block == nullptr) return std::nullopt;
  const auto found = block->annotations.find("fragment_layouts");
  if (found == block->annotations.end()) return std::nullopt;
  const auto* layouts = std::get_if<std::vector<ir::Annotation>>(&found->second.value);
  if (layouts == nullptr || factor >= layouts->size()) return std::nullopt;
  return (*layouts)[factor] == ir::Annotation{std::string("col_major")};
}

/// Whether the buffer that `operand` points into is column-major, if one of `calls` says.
std::optional<bool> known_layout(const std::vector<FragmentCall>& calls,
                                 const FragmentCall::Operand& operand) {
  for (const FragmentCall& call : calls) {
    for (const FragmentCall::Operand& other : call.operands) {
      if (other.is_column_major && other.pointer.layout->site == operand.pointer.layout->site) {
        return other.is_column_major;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Slot Compiler::intrinsic(const ir::Expr& call) {
  switch (call->intrinsic()) {
    case Intrinsic::CallExtern:
    case Intrinsic::CallPacked: return extern_call(call);
    case Intrinsic::AccessPointer: {
      // Into memory of which nothing is known.
      const Slot base = value(call[1]);
      const Slot offset = value(call[2]);
      return compute(Code::AddIndex, base,
                     compute(Code::MulIndex, offset, constant(call[0].type().bytes())));
    }
    case Intrinsic::MakeShape:
    case Intrinsic::MakeArray:
      refuse(fmt::format("{} must be passed straight to an extern", name_of(call)));
    case Intrinsic::TileProduct: statement(ir::TileProduct::of(call).expand()); break;
    case Intrinsic::GroupProduct: statement(ir::GroupProduct::of(call).expand()); break;
    case Intrinsic::PublishShared:
    case Intrinsic::OpenProducts:
    case Intrinsic::CloseProducts:
    case Intrinsic::AwaitProducts: break;
    case Intrinsic::Barrier: barrier(call); break;
    case Intrinsic::PtxMma:
    case Intrinsic::Mfma: mma(call); break;
    case Intrinsic::MmaFill:
    case Intrinsic::FillFragment:
    case Intrinsic::LoadMatrix:
    case Intrinsic::StoreMatrix:
    case Intrinsic::MmaSync: fragment(call); break;
    case Intrinsic::PtxLoadMatrix: load_matrices(call); break;
    case Intrinsic::CopyAsync: start_copy(call); break;
    case Intrinsic::CommitCopies: emit({Code::CommitCopies}); break;
    case Intrinsic::WaitCopies: wait_for_copies(call); break;
    case Intrinsic::Shuffle:
    case Intrinsic::ShuffleUp:
    case Intrinsic::ShuffleDown:
    case Intrinsic::ShuffleXor: return shuffle(call);
    case Intrinsic::Atomic: return atomic(call);
  }
  return constant(0);
}

Slot Compiler::extern_call(const ir::Expr& call, bool is_used) {
  if (call.op() != ir::Op::Call && call[0].op() != ir::Op::String) {
    refuse("the name of an extern must be a string");
  }
  const std::string& name = ir::callee_of(call);
  ExternCall compiled{.uses_result = is_used};
  for (const ir::Expr& each : ir::arguments_of(call)) compiled.arguments.push_back(argument(each));
  if (program_.callees.contains(name) || externs::find(name)) {
    try {
      compiled.site = std::make_shared<externs::Site>(call, program_.callees);
      std::ignore = compiled.site->link(is_used);
    } catch (const Error& error) {
      refuse(error.what());
    }
  } else if (!missing_extern_) {
    missing_extern_ = {origin_.line, name};
  }
  return compute(Code::Call, 0, 0, append(program_.calls, std::move(compiled)));
}

Slot Compiler::pure_extern_call(const ir::Expr& call) {
  const Slot result = compute(Code::Move, constant(0));
  const auto loaded = loaded_;
  only_if(call->args.back(), [&] { emit({Code::Move, result, extern_call(call)}); });
  loaded_ = loaded;
  return result;
}

Argument Compiler::argument(const ir::Expr& e) {
  Argument result{.source = e};
  if (e->is(Intrinsic::MakeShape)) {
    result.shape = values(e->args);
    return result;
  }
  const bool is_tensor = e->is(Intrinsic::MakeArray);
  result.pointer = pointer(is_tensor ? e[0] : e);
  if (is_tensor) {
    const bool has_strides = e[2]->is(Intrinsic::MakeShape);
    if (!e[1]->is(Intrinsic::MakeShape) ||
        !ir::is_const(e[3], static_cast<int64_t>(e[1]->args.size())) ||
        (has_strides && e[2]->args.size() != e[1]->args.size())) {
      refuse("the shape, the strides and the rank of tvm_stack_make_array do not agree");
    }
    result.shape = values(e[1]->args);
    if (has_strides) result.strides = values(e[2]->args);
    result.value = value(e[5]);
  }
  if (!result.pointer) {
    (is_tensor ? result.address : result.value) = value(is_tensor ? e[0] : e);
    return result;
  }
  const uint32_t site = result.pointer->layout->site;
  program_.sites[site].may_be_written = true;
  if (origin_.block != nullptr) {
    result.reads = boxes(origin_.block->reads, site);
    result.writes = boxes(origin_.block->writes, site);
  }
  return result;
}

std::vector<Box> Compiler::boxes(const ir::Regions& regions, uint32_t site) {
  std::vector<Box> found;
  for (const ir::Region& region : regions) {
    const Layout* layout = layouts_.at(region.buffer);
    if (layout == nullptr || layout->site != site) continue;
    Box& box = found.emplace_back(Box{layout});
    for (const ir::Slice& slice : region.slices) {
      box.begins.push_back(value(slice.begin));
      box.extents.push_back(value(slice.extent));
    }
  }
  return found;
}

Pointer Compiler::operand(const ir::Expr& call, size_t position, bool is_written) {
  const auto found = pointer(call[position]);
  if (!found) {
    refuse(fmt::format("{} needs a pointer into a buffer, but got {}", name_of(call),
                       ir::to_string(call[position])));
  }
  if (is_written) program_.sites[found->layout->site].may_be_written = true;
  return *found;
}

Pointer Compiler::offset_operand(const ir::Expr& call, size_t position, ir::Type type,
                                 bool is_written) {
  Pointer start = advance(operand(call, position, is_written), call[position + 1]);
  start.type = type;
  int& unit = program_.sites[start.layout->site].unit;
  unit = std::gcd(unit, ir::stored_bits(type));
  return start;
}

void Compiler::barrier(const ir::Expr& call) {
  const std::string& scope = call[0]->name;
  if (call[0].op() != ir::Op::String || (scope != "warp" && !scope.starts_with("shared"))) {
    refuse(fmt::format(R"(a barrier's scope is "shared" or "warp", but got {})",
                       ir::to_string(call[0])));
  }
  emit({scope == "warp" ? Code::WarpBarrier : Code::BlockBarrier});
}

void Compiler::mma(const ir::Expr& call) {
  MmaCall compiled;
  try {
    compiled.mma = Mma::of(call);
  } catch (const Error& error) {
    refuse(error.what());
  }
  require_warp_size(call, compiled.mma.lanes);
  compiled.a = offset_operand(call, 6, compiled.mma.a, false);
  compiled.b = offset_operand(call, 8, compiled.mma.b, false);
  compiled.c = offset_operand(call, 10, compiled.mma.c, true);
  emit({.code = Code::Mma, .detail = append(program_.mmas, compiled)});
}

TileShape Compiler::tile_shape(const ir::Expr& call) const {
  constexpr int64_t kLongest = 1024;
  const auto extent = [&](size_t position) {
    const int64_t stated = ir::as_int(call[position]).value_or(0);
    if (stated < 1 || stated > kLongest) {
      refuse(fmt::format("m, n and k of {} must be constants from 1 to {}, but one is {}",
                         name_of(call), kLongest, ir::to_string(call[position])));
    }
    return stated;
  };
  return {extent(1), extent(2), extent(3)};
}

void Compiler::fragment(const ir::Expr& call) {
  FragmentCall compiled{.which = call->intrinsic()};
  const auto take = [&](size_t data, size_t index, bool is_written) {
    compiled.operands.push_back({operand(call, data, is_written), value(call[index])});
  };
  const auto state_layout = [&](FragmentCall::Operand& fragment, std::optional<bool> layout) {
    const ir::Buffer& buffer = program_.sites[fragment.pointer.layout->site].layout->buffer;
    if (!layout || !buffer->memory.starts_with("wmma.matrix_")) return;
    if (known_layout(program_.fragments, fragment) == !*layout) {
      refuse(fmt::format("the fragments of '{}' are {} here, but not where they were last used",
                         buffer->name, *layout ? "col_major" : "row_major"));
    }
    fragment.is_column_major = layout;
  };
  if (compiled.which == Intrinsic::MmaFill) {
    compiled.value = value(call[0]);
    take(1, 2, true);
  } else if (compiled.which == Intrinsic::MmaSync) {
    for (size_t i = 0; i < 8; i += 2) take(i, i + 1, i == 0);
    for (const size_t factor : {0, 1}) {
      state_layout(compiled.operands[1 + factor], stated_layout(origin_.block, factor));
    }
  } else if (compiled.which == Intrinsic::FillFragment) {
    compiled.shape = tile_shape(call);
    take(0, 4, true);
    compiled.value = value(ir::cast(compiled.operands[0].pointer.type, call[5]));
  } else {
    compiled.shape = tile_shape(call);
    take(0, 4, compiled.which == Intrinsic::LoadMatrix);
    take(5, 6, compiled.which == Intrinsic::StoreMatrix);
    compiled.is_column_major = call[7]->name == "col_major";
    if (!compiled.is_column_major && call[7]->name != "row_major") {
      refuse(fmt::format(R"(the layout of {} is "row_major" or "col_major", but got {})",
                         name_of(call), ir::to_string(call[7])));
    }
    state_layout(compiled.operands[0], compiled.is_column_major);
  }
  emit({.code = Code::Fragment, .detail = append(program_.fragments, std::move(compiled))});
}

void Compiler::infer_product_shapes() {
  std::unordered_map<uint32_t, TileShape> stated;
  for (const FragmentCall& call : program_.fragments) {
    if (call.shape.m != 0) stated[call.operands[0].pointer.layout->site] = call.shape;
  }
  for (FragmentCall& call : program_.fragments) {
    for (FragmentCall::Operand& operand : call.operands) {
      operand.is_column_major = known_layout(program_.fragments, operand);
    }
    if (call.which != Intrinsic::MmaSync) continue;
    call.shape = shape_by_buffers(call.operands[0].pointer.layout->buffer,
                                  call.operands[1].pointer.layout->buffer);
    for (const FragmentCall::Operand& operand : call.operands) {
      const auto found = stated.find(operand.pointer.layout->site);
      if (found != stated.end()) call.shape = found->second;
    }
  }
}

}  // namespace einforge::interpreter
