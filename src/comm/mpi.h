#pragma once

// MPI, loaded on first use: Open MPI, or one with MPICH's ABI.

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>

namespace einforge::comm {

/// A communicator of einforge's own, with all ranks. Counts are below 2^31.
class Mpi {
 public:
  /// Null if no launcher started this process, and nobody has initialised MPI. `on_finalize` is
  /// called while MPI still works, whoever finalises it.
  static std::unique_ptr<Mpi> join(void (*on_finalize)());
  ~Mpi();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// The program's own messages may move only during a call of MPI.
  void make_progress() const;

  // `bytes` are those of one rank's block.
  void allgather(const void* from, void* to, int64_t bytes) const;
  void alltoall(const void* from, void* to, int64_t bytes) const;
  void broadcast(void* data, int64_t bytes, int root) const;

  /// Whether MPI's own sum is used for these. It lacks 16-bit floats, some versions saturate narrow
  /// integers, and its maximum may lose a NaN.
  static bool sums(DLDataType dtype);
  /// `from` may be `to`.
  void allreduce_sum(const void* from, void* to, int64_t count, DLDataType dtype) const;
  void reduce_scatter_sum(const void* from, void* to, int64_t count, DLDataType dtype) const;

 private:
  struct Functions;

  Mpi() = default;

  const Functions* mpi_ = nullptr;
  intptr_t comm_ = 0;
  int rank_ = 0, size_ = 1;
};

}  // namespace einforge::comm
