#include <algorithm>
#include <array>

#include "frontend/source.h"
#include "frontend/tvmscript/builtins.h"
#include "ir/intrinsics.h"

namespace einforge::frontend::tvmscript {
namespace {

using ir::Expr;
using ir::Intrinsic;
using ir::Type;

struct Signature {
  /// For each operand, the last of which repeats: 'i' an index, 'p' a pointer, 's' a string, 'b' a
  /// bool, 'd' a value in its dtype, and 'a' anything.
  std::string_view operands;
  Type result = ir::kHandle;
};

Signature signature_of(Intrinsic which) {
  switch (which) {
    case Intrinsic::CallExtern: return {"sa"};
    case Intrinsic::CallPacked: return {"sa", ir::kInt32};
    case Intrinsic::AccessPointer: return {"dpiii"};
    case Intrinsic::MakeShape: return {"i"};
    case Intrinsic::MakeArray: return {"ppaidi"};
    case Intrinsic::Barrier: return {"s", ir::kInt32};
    case Intrinsic::PtxMma: return {"sssssspipipibs"};
    case Intrinsic::MmaFill: return {"ipi"};
    case Intrinsic::FillFragment: return {"piiiia"};
    case Intrinsic::LoadMatrix:
    case Intrinsic::StoreMatrix: return {"piiiipis"};
    case Intrinsic::MmaSync: return {"pipipipi"};
    case Intrinsic::Mfma: return {"sssssspipipi"};
    case Intrinsic::PtxLoadMatrix: return {"bispipi"};
    case Intrinsic::CopyAsync: return {"pipiib"};
    case Intrinsic::CommitCopies:
    case Intrinsic::WaitCopies: return {"i"};
    case Intrinsic::Shuffle:
    case Intrinsic::ShuffleUp:
    case Intrinsic::ShuffleDown:
    case Intrinsic::ShuffleXor: return {"adiii"};
    case Intrinsic::Atomic: return {"spd"};
    case Intrinsic::TileProduct:
    case Intrinsic::GroupProduct:
    case Intrinsic::PublishShared:
    case Intrinsic::OpenProducts:
    case Intrinsic::CloseProducts:
    case Intrinsic::AwaitProducts: break;
  }
  internal_error("every intrinsic has a signature");
}

Expr address_of(const Object& element) {
  if (const auto* ref = element.get<BufferRef>()) {
    return ir::address(ref->buffer, ir::Exprs(ref->buffer->shape.size(), ir::index(0)));
  }
  const auto* access = element.get<Access>();
  if (access == nullptr || access->lanes != 1) element.mismatch("an element such as A[i, j]");
  return ir::address(access->ref.buffer, access->indices);
}

Expr tensor_of(const BufferRef& ref) {
  const ir::Buffer& buffer = ref.buffer;
  const bool is_dense = buffer->strides.empty() && ref.strides == ir::strides_of(buffer);
  const auto list = [](const ir::Exprs& sizes) {
    return ir::intrinsic(Intrinsic::MakeShape, ir::kHandle, sizes);
  };
  return ir::intrinsic(
      Intrinsic::MakeArray, ir::kHandle,
      {ir::data(buffer), list(buffer->shape), is_dense ? ir::index(0) : list(ref.strides),
       ir::index(std::ssize(buffer->shape)), ir::constant(buffer->type, 0), ref.offset});
}

Expr operand(char kind, const Object& given) {
  switch (kind) {
    case 'i': return given.index();
    case 'p': return given.pointer();
    case 's': return ir::string(given.string());
    case 'b': return given.condition();
    case 'd': return given.single().as(given.single().type);
    default:
      if (given.get<std::string>() != nullptr) return ir::string(given.string());
      return given.get<BufferRef>() != nullptr ? given.pointer() : given.single().expr();
  }
}

/// Newer dialects give the result's dtype as the first argument.
Object take_dtype(Call& call, Intrinsic which) {
  Object dtype = call.take("dtype");
  Objects& given = call.positional;
  if (!dtype.is_none() || given.size() < 2) return dtype;
  const auto* first = given[0].get<std::string>();
  const bool leads =
      which == Intrinsic::CallExtern || which == Intrinsic::PtxMma || which == Intrinsic::Mfma
          ? given[1].get<std::string>() != nullptr
          : which == Intrinsic::MmaFill || which == Intrinsic::PtxLoadMatrix ||
                which == Intrinsic::CopyAsync;
  if (!leads || (first != nullptr ? !dtype_named(*first) : given[0].get<Path>() == nullptr)) {
    return dtype;
  }
  dtype = given[0];
  given.erase(given.begin());
  return dtype;
}

/// In C an element that is passed to a function is a value. Only TVM's Ethos-U back end reads one
/// as an address, in the calls that stand for its commands.
bool takes_addresses(const ir::Exprs& operands) {
  return !operands.empty() && operands[0]->name.starts_with("ethosu_");
}

Scalar make_intrinsic(const ir::IntrinsicInfo& info, Call call) {
  const Signature signature = signature_of(info.which);
  const Object dtype = take_dtype(call, info.which);
  const Objects& given = call.only_positional(info.least_operands);
  if (std::cmp_greater(given.size(), info.most_operands)) {
    refuse("{} takes at most {} argument(s), but has {}", call.name, info.most_operands,
           given.size());
  }
  ir::Exprs operands;
  for (const Object& argument : given) {
    const char kind = signature.operands[std::min(operands.size(), signature.operands.size() - 1)];
    const bool is_address = info.which == Intrinsic::CallExtern && takes_addresses(operands) &&
                            argument.get<Access>() != nullptr;
    const auto* ref = argument.get<BufferRef>();
    const bool is_tensor =
        info.which == Intrinsic::CallPacked && kind == 'a' && ref != nullptr && !ref->is_pointer;
    try {
      operands.push_back(is_address  ? address_of(argument)
                         : is_tensor ? tensor_of(*ref)
                                     : operand(kind, argument));
    } catch (const Mistake& mistake) {
      refuse("in argument {} of {}: {}", operands.size() + 1, call.name, mistake.what());
    }
  }
  Type result = dtype.is_none() || !info.has_effect ? signature.result : dtype.type();
  if (ir::is_shuffle(info.which)) result = operands[1].type();
  if (info.which == Intrinsic::Atomic) {
    if (dtype.is_none()) {
      result = operands[1]->buffer ? operands[1]->buffer->type : operands[2].type();
    }
    for (size_t i = 2; i < operands.size(); ++i) operands[i] = given[i].single().as(result);
  }
  if (result.is_vector()) refuse("{} cannot give the vector type {}", call.name, to_string(result));
  return Scalar::of(ir::intrinsic(info.which, result, std::move(operands)));
}

/// A function of libm becomes arithmetic, and any other an ordinary extern call.
Scalar call_pure_extern(const Call& call) {
  Call rest = call;
  const Object dtype = take_dtype(rest, Intrinsic::CallExtern);
  const Objects& given = rest.only_positional(1);
  const std::optional<Scalar> result =
      call_libm(given[0].string(), {given.begin() + 1, given.end()});
  if (!result) return make_intrinsic(ir::info_of(Intrinsic::CallExtern), call);
  return dtype.is_none() ? *result : cast(dtype.type().element(), *result);
}

int64_t access_mask(const Object& mask) {
  if (mask.get<std::string>() == nullptr) return mask.whole();
  const std::string& letters = mask.string();
  if (letters.find_first_not_of("rw") != std::string::npos) {
    refuse(R"(an access mask is "r", "w" or "rw", not "{:.20}")", letters);
  }
  const auto has = [&](char letter) { return letters.find(letter) != std::string::npos; };
  return (has('r') ? 1 : 0) + (has('w') ? 2 : 0);
}

}  // namespace

Scalar access_pointer(const BufferRef& ref, const Call& call) {
  const Objects given =
      call.bind({"access_mask", "ptr_type", "content_lanes", "offset", "extent"}, 1);
  if (!given[2].is_none() && given[2].whole() != 1) refuse("content_lanes must be 1");
  const ir::Buffer& buffer = ref.buffer;
  const Expr skipped = given[3].is_none() ? ir::index(0) : given[3].index();
  const Expr size = buffer->shape.empty() ? ir::index(1) : ref.strides[0] * buffer->shape[0];
  return Scalar::of(ir::intrinsic(
      Intrinsic::AccessPointer, ir::kHandle,
      {ir::constant(buffer->type, 0), ir::data(buffer), ref.offset + skipped,
       given[4].is_none() ? size - skipped : given[4].index(), ir::index(access_mask(given[0]))}));
}

std::optional<Object> call_intrinsic(Call call) {
  if (call.name == "T.call_pure_extern") return Object{call_pure_extern(call)};
  if (call.name == "T.address_of") {
    call.take("dtype");
    return Object{Scalar::of(address_of(call.bind({"element"}, 1)[0]))};
  }
  for (const ir::IntrinsicInfo& info : ir::intrinsics()) {
    if (call.name.starts_with("T.") && std::string_view(call.name).substr(2) == info.name) {
      return Object{make_intrinsic(info, std::move(call))};
    }
  }
  return std::nullopt;
}

std::vector<std::string> intrinsic_names() {
  std::vector<std::string> names{"T.call_pure_extern", "T.call_packed", "T.address_of"};
  for (const ir::IntrinsicInfo& info : ir::intrinsics()) {
    if (!ir::is_only_for_plans(info.which)) names.push_back(fmt::format("T.{}", info.name));
  }
  return names;
}

}  // namespace einforge::frontend::tvmscript
