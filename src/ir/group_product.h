#pragma once

// Hopper's wgmma. The four warps of a group multiply tiles straight from shared memory, while their
// threads go on. Each warp has 16 of the 64 rows of sums, laid out as for mma.

#include "ir/stmt.h"

namespace einforge::ir {

struct GroupProduct {
  static constexpr int kWarps = 4, kRows = 64;
  /// The depth of a tile. It is also the length of the lines that it is stored in.
  static constexpr int kLineBytes = 128;
  /// Of a tile, since the hardware swizzles by an address's own bits.
  static constexpr int kAlignment = 1024;

  struct Factor {
    Buffer tile;
    Type type;  ///< Lowering turns a tile of floats into one of bits.
    Expr offset;
    bool is_depth_last;  ///< Only 16-bit floats can lie the other way.
  };

  Buffer sums;
  Expr offset;
  Factor rows, columns;
  int64_t width;  ///< A multiple of 64.
  Expr thread;    ///< Its number in the group.

  /// Where a tile has the element of row or column `w`, at depth `d`.
  static Expr position(Type type, bool is_depth_last, const Expr& w, const Expr& d);

  static GroupProduct of(const Expr& call);
  [[nodiscard]] Stmt statement() const;
  /// One thread's share in plain loops, which are done at once.
  [[nodiscard]] Stmt expand() const;
};

}  // namespace einforge::ir
