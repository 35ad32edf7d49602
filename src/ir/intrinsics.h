#pragma once

// The operations of TensorIR that are not arithmetic. Their operands are TVM's, in TVM's order.

#include <cstdint>
#include <span>
#include <string_view>

namespace einforge::ir {

enum class Intrinsic : uint8_t {
  CallExtern,  ///< (name, arguments...): a function with C's calling convention.
  CallPacked,  ///< (name, arguments...): a function that takes tagged values and may fail.
  /// (sample, data, offset, extent, mask): the address of data[offset], in elements of the type of
  /// `sample`. It claims to read (mask 1), write (2) or do both (3) on `extent` elements.
  AccessPointer,
  MakeShape,  ///< (extents...): an array of int64 that lasts for the call that it is passed to.
  /// (data, shape, strides, rank, sample, offset): a DLTensor that lasts likewise, with the dtype
  /// of `sample`. `shape` is a MakeShape; so is `strides`, or else it is 0 for dense ones.
  MakeArray,
  TileProduct,  ///< Only a plan makes one. See ir/tile_product.h.
  Barrier,      ///< (scope): waits for the threads of a "warp" or, for "shared", of a thread block.
  /// (shape, layout a, layout b, type a, type b, type c, a, offset, b, offset, c, offset, saturate
  /// [, bit operation]): c += a * b on fragments that 32 lanes hold.
  PtxMma,
  MmaFill,       ///< (count, data, offset): zeroes `count` elements in each lane.
  FillFragment,  ///< (data, m, n, k, fragment, value)
  LoadMatrix,    ///< (data, m, n, k, fragment, source, stride, layout)
  StoreMatrix,   ///< (data, m, n, k, fragment, destination, stride, layout)
  MmaSync,       ///< (d, fragment, a, fragment, b, fragment, c, fragment): d = a * b + c.
  /// (shape, layout a, layout b, type a, type b, type c, a, offset, b, offset, c, offset): AMD's
  /// c += a * b, on fragments that 64 lanes hold.
  Mfma,
  /// (transposes, count, ".b16", fragment, offset, shared, offset): a warp loads `count` 8 x 8
  /// matrices of 16-bit words, whose rows lanes 0 to 8 * count - 1 point to.
  PtxLoadMatrix,
  /// (shared, offset, global, offset, bytes [, active]): starts a copy, which gives zeros and reads
  /// nothing unless it is active. Offsets are in elements of their buffers.
  CopyAsync,
  CommitCopies,  ///< (): makes one group of the copies that this thread has started since the last.
  WaitCopies,    ///< (count): waits until at most its `count` latest groups are under way.
  /// (mask, value, lane, width, warp size): `value` as another lane of the same `width` has it. All
  /// of a warp calls it, as the whole value of a Store or a Let.
  Shuffle,
  ShuffleUp,    ///< From the lane that is `lane` lower, if there is one.
  ShuffleDown,  ///< From the lane that is `lane` higher, if there is one.
  ShuffleXor,   ///< From the lane whose number differs in the bits of `lane`.
  /// (operation, address, value): "add", "min", "max", "and", "or" or "exchange", as one step that
  /// gives the old value. (operation, address, expected, value) for "compare_exchange".
  Atomic,
  // Only a plan makes these. See ir/group_product.h.
  GroupProduct,
  PublishShared,  ///< (): lets group products see this thread's writes, after the next barrier.
  /// (sums, count): comes before a batch of group products, which add to those `count` sums.
  OpenProducts,
  CloseProducts,  ///< (): ends the batch.
  /// (sums, count, batches): waits until at most the latest `batches` are under way.
  AwaitProducts,
};

inline bool is_only_for_plans(Intrinsic which) {
  return which == Intrinsic::TileProduct || which >= Intrinsic::GroupProduct;
}

inline bool is_shuffle(Intrinsic which) {
  return which >= Intrinsic::Shuffle && which <= Intrinsic::ShuffleXor;
}

/// From PtxMma on, only a GPU or the interpreter can run them.
inline bool needs_gpu(Intrinsic which) { return which >= Intrinsic::PtxMma; }

struct IntrinsicInfo {
  Intrinsic which;
  std::string_view name;  ///< In TVMScript.
  bool has_effect;
  int least_operands, most_operands;
};

std::span<const IntrinsicInfo> intrinsics();
const IntrinsicInfo& info_of(Intrinsic which);

}  // namespace einforge::ir
