#pragma once

#include <cstdint>

namespace einforge {

/// Of one dimension or named size.
inline constexpr int64_t kMaxExtent = int64_t{1} << 40;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 46;

}  // namespace einforge
