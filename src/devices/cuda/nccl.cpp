#include "devices/cuda/nccl.h"

#include <algorithm>

#include "devices/cuda/gpu.h"
#include "externs/dtype.h"
#include "support/error.h"
#include "support/library.h"

namespace einforge::devices::nccl {
namespace {

struct Functions {
  Functions() {
    library.bind(error_string, "ncclGetErrorString");
    library.bind(make_id, "ncclGetUniqueId");
    library.bind(join, "ncclCommInitRank");
    library.bind(allreduce, "ncclAllReduce");
    library.bind(reduce_scatter, "ncclReduceScatter");
    library.bind(allgather, "ncclAllGather");
    library.bind(broadcast, "ncclBroadcast");
  }

  void check(int status, std::string_view action) const {
    if (status == 0) return;
    fail("NCCL could not {}: {}; NCCL_DEBUG=WARN tells more", action, error_string(status));
  }

  /// (from, to, count, type, op or root, communicator, stream)
  using Collective = int(const void*, void*, size_t, int, int, void*, void*);

  // If PyTorch has loaded its own copy, this name finds that.
  Library library{"NCCL",
                  {"libnccl.so.2"},
                  "Install it and put its folder on LD_LIBRARY_PATH, or import PyTorch first."};
  const char* (*error_string)(int) = nullptr;
  int (*make_id)(Id*) = nullptr;
  int (*join)(void**, int, Id, int) = nullptr;
  int (*allgather)(const void*, void*, size_t, int, void*, void*) = nullptr;
  Collective *allreduce = nullptr, *reduce_scatter = nullptr, *broadcast = nullptr;
};

const Functions& functions() {
  static const auto& loaded = *new Functions;
  return loaded;
}

/// They follow ncclDataType_t.
constexpr auto kTypes =
    std::to_array<std::string_view>({"int8", "uint8", "int32", "uint32", "int64", "uint64",
                                     "float16", "float32", "float64", "bfloat16"});
constexpr int kBytes = 1;

int code_of(DLDataType dtype) {
  return static_cast<int>(std::ranges::find(kTypes, externs::dtype_name(dtype)) - kTypes.begin());
}

template <class Function, class... Arguments>
void call_on(device::Device& device, std::string_view action, Function* function,
             Arguments... arguments) {
  const Gpu::Current current(dynamic_cast<Gpu&>(device));
  functions().check(function(arguments...), action);
}

}  // namespace

std::optional<std::string> obstacle() { return functions().library.obstacle(); }

bool reduces(DLDataType dtype) { return code_of(dtype) < std::ssize(kTypes); }

Id make_id() {
  Id id{};
  functions().check(functions().make_id(&id), "start");
  return id;
}

Communicator::Communicator(device::Device& device, const Id& id, int rank, int size)
    : device_(device) {
  call_on(device, "join the ranks", functions().join, &handle_, size, id, rank);
}

void Communicator::allreduce(const void* from, void* to, int64_t count, DLDataType dtype, int op,
                             device::Stream stream) const {
  call_on(device_, "reduce", functions().allreduce, from, to, count, code_of(dtype), op, handle_,
          stream);
}

void Communicator::reduce_scatter(const void* from, void* to, int64_t count, DLDataType dtype,
                                  int op, device::Stream stream) const {
  call_on(device_, "reduce", functions().reduce_scatter, from, to, count, code_of(dtype), op,
          handle_, stream);
}

void Communicator::allgather(const void* from, void* to, int64_t bytes,
                             device::Stream stream) const {
  call_on(device_, "gather", functions().allgather, from, to, bytes, kBytes, handle_, stream);
}

void Communicator::broadcast(const void* from, void* to, int64_t bytes, int root,
                             device::Stream stream) const {
  call_on(device_, "broadcast", functions().broadcast, from, to, bytes, kBytes, root, handle_,
          stream);
}

}  // namespace einforge::devices::nccl
