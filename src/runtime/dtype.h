#pragma once

// Element types as DLPack describes them, and single elements in memory.

#include <dlpack/dlpack.h>

#include <cstdint>
#include <string>

#include "ir/type.h"

namespace einforge::runtime {

/// kDLBool, which older DLPack headers lack.
inline constexpr DLDataType kDLPackBool{6, 8, 1};

constexpr bool same_dtype(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

constexpr int64_t element_bytes(DLDataType dtype) { return ((dtype.bits * dtype.lanes) + 7) / 8; }

/// Opaque bits become unsigned integers.
DLDataType to_dlpack(ir::Type type);

/// As NumPy names it: "float32", "bool", "complex64".
std::string dtype_name(DLDataType dtype);

/// Writes one element of a number type, which wraps or rounds as a cast does.
void store_integer(ir::Type type, void* element, int64_t value);
/// Writes one element of a float type.
void store_real(ir::Type type, void* element, double value);
/// Reads one element of a number type.
double load_real(ir::Type type, const void* element);

}  // namespace einforge::runtime
