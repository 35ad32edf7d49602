#pragma once

// NCCL, loaded on first use. Its calls queue work on a stream, and do not wait for it.

#include <array>
#include <optional>
#include <string>

#include "einforge/backend.h"

namespace einforge::devices::nccl {

/// Why the functions below cannot be called, and what to install.
std::optional<std::string> obstacle();

bool reduces(DLDataType dtype);

/// One rank makes it, and sends it to the others.
struct Id {
  std::array<char, 128> bytes;
};
Id make_id();

/// It lasts as long as the process. `op` is an ncclRedOp_t.
class Communicator {
 public:
  /// Waits for all ranks.
  Communicator(device::Device& device, const Id& id, int rank, int size);

  [[nodiscard]] device::Device& device() const { return device_; }

  void allreduce(const void* from, void* to, int64_t count, DLDataType dtype, int op,
                 device::Stream stream) const;
  /// `count` is that of `to`.
  void reduce_scatter(const void* from, void* to, int64_t count, DLDataType dtype, int op,
                      device::Stream stream) const;
  /// `bytes` are those of `from`.
  void allgather(const void* from, void* to, int64_t bytes, device::Stream stream) const;
  void broadcast(const void* from, void* to, int64_t bytes, int root, device::Stream stream) const;

 private:
  device::Device& device_;
  void* handle_ = nullptr;
};

}  // namespace einforge::devices::nccl
