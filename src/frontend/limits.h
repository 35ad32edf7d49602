#pragma once

// What a program may not exceed. Each is far above real use, and is listed in docs/language.md.

#include <cstddef>
#include <cstdint>

#include "support/limits.h"

namespace einforge::frontend {

inline constexpr size_t kMaxTextBytes = size_t{4} << 20;
inline constexpr size_t kMaxNameBytes = 255;
inline constexpr size_t kMaxStatements = 10'000;
/// Brackets and prefix operators inside one another.
inline constexpr int kMaxNesting = 200;
/// Operations on the longest path through an expression. It lets every pass be recursive.
inline constexpr int kMaxDepth = 900;
inline constexpr size_t kMaxRank = 32;
inline constexpr size_t kMaxAxes = 64;
inline constexpr size_t kMaxNamedSizes = 256;
inline constexpr int kMaxCustomBits = 1024;
/// The product of one statement's extents.
inline constexpr int64_t kMaxPoints = int64_t{1} << 60;

}  // namespace einforge::frontend
