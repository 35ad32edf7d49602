#include "ir/intrinsics.h"

#include <array>
#include <limits>

namespace einforge::ir {

std::span<const IntrinsicInfo> intrinsics() {
  constexpr int kAny = std::numeric_limits<int>::max();
  // In the order of the enumeration.
  static constexpr auto kTable = std::to_array<IntrinsicInfo>({
      {Intrinsic::CallExtern, "call_extern", true, 1, kAny},
      {Intrinsic::CallPacked, "tvm_call_packed", true, 1, kAny},
      {Intrinsic::AccessPointer, "tvm_access_ptr", false, 5, 5},
      {Intrinsic::MakeShape, "tvm_stack_make_shape", false, 0, kAny},
      {Intrinsic::MakeArray, "tvm_stack_make_array", false, 6, 6},
      {Intrinsic::TileProduct, "tile product", true, 11, 11},
      {Intrinsic::Barrier, "tvm_storage_sync", true, 1, 1},
      {Intrinsic::PtxMma, "ptx_mma", true, 13, 14},
      {Intrinsic::MmaFill, "mma_fill", true, 3, 3},
      {Intrinsic::FillFragment, "tvm_fill_fragment", true, 6, 6},
      {Intrinsic::LoadMatrix, "tvm_load_matrix_sync", true, 8, 8},
      {Intrinsic::StoreMatrix, "tvm_store_matrix_sync", true, 8, 8},
      {Intrinsic::MmaSync, "tvm_mma_sync", true, 8, 8},
      {Intrinsic::Mfma, "tvm_mfma", true, 12, 12},
      {Intrinsic::PtxLoadMatrix, "ptx_ldmatrix", true, 7, 7},
      {Intrinsic::CopyAsync, "ptx_cp_async", true, 5, 6},
      {Intrinsic::CommitCopies, "ptx_commit_group", true, 0, 0},
      {Intrinsic::WaitCopies, "ptx_wait_group", true, 1, 1},
      {Intrinsic::Shuffle, "tvm_warp_shuffle", true, 5, 5},
      {Intrinsic::ShuffleUp, "tvm_warp_shuffle_up", true, 5, 5},
      {Intrinsic::ShuffleDown, "tvm_warp_shuffle_down", true, 5, 5},
      {Intrinsic::ShuffleXor, "tvm_warp_shuffle_xor", true, 5, 5},
      {Intrinsic::Atomic, "atomic", true, 3, 4},
      {Intrinsic::GroupProduct, "group product", true, 12, 12},
      {Intrinsic::PublishShared, "publish shared", true, 0, 0},
      {Intrinsic::OpenProducts, "open products", true, 2, 2},
      {Intrinsic::CloseProducts, "close products", true, 0, 0},
      {Intrinsic::AwaitProducts, "await products", true, 3, 3},
  });
  return kTable;
}

const IntrinsicInfo& info_of(Intrinsic which) { return intrinsics()[static_cast<size_t>(which)]; }

}  // namespace einforge::ir
