#pragma once

// The kernels of collectives. They are compiled on first use, and kept.

#include <cstdint>
#include <span>
#include <string>

#include "comm/note.h"
#include "runtime/kernel.h"

namespace einforge::comm {

/// Dense elements in one place.
struct Elements {
  DLDataType dtype;
  DLDevice device;

  [[nodiscard]] int64_t bytes(int64_t count) const { return count * (dtype.bits / 8); }
};

/// Combines the ranks' parts, always in one order, so that every rank gets the same bits.
class Combination {
 public:
  Combination(Elements elements, Op op, int parts);

  void operator()(std::span<void* const> parts, void* result, int64_t count) const;

 private:
  Elements elements_;
  const runtime::Kernel& kernel_;
};

/// Sums the parts, adds a residual, and takes the RMS norm.
class Norm {
 public:
  struct Rows {
    void *residual, *weight, *y, *h;
    int64_t count;
  };

  /// `backend` is that of elements.device.
  Norm(Elements elements, const std::string& backend, int parts, int64_t width, double eps);

  void operator()(std::span<void* const> parts, const Rows& rows) const;

 private:
  Elements elements_;
  int64_t width_;
  const runtime::Kernel& kernel_;
};

}  // namespace einforge::comm
