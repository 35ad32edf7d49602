#pragma once

// An algebra of shapes and strides, after CuTe's (docs/operators.md).

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "einforge/error.h"

namespace einforge {

/// A function from coordinates to an offset. Each dimension is a size with a stride, or a nest of
/// those, among which its coordinate is shared out with the first moving fastest.
class EINFORGE_API Layout {
 public:
  struct Mode {
    int64_t size = 1, stride = 0;
    std::vector<Mode> parts;  ///< If there are any, they stand for the size and the stride.
  };

  explicit Layout(std::vector<Mode> modes);
  /// What text() gives: "((4,2),8):((1,32),4)", and perhaps a swizzle, as in "^(3,0,3)".
  static Layout parse(std::string_view text);
  /// Row-major blocks in row-major order. The shape is rounded up to whole blocks.
  static Layout blocked(std::span<const int64_t> shape, std::span<const int64_t> block);

  [[nodiscard]] const std::vector<Mode>& modes() const { return modes_; }
  [[nodiscard]] std::string text() const;
  /// Of each dimension.
  [[nodiscard]] std::vector<int64_t> sizes() const;
  /// How many elements its storage needs.
  [[nodiscard]] int64_t cosize() const;
  /// Takes a coordinate for each dimension, or one for all.
  int64_t operator()(std::span<const int64_t> coordinates) const;

  /// The same function of one coordinate, with the fewest modes.
  [[nodiscard]] Layout coalesce() const;
  /// This, applied to the offsets of `inner`. Refuses a result that no layout describes.
  [[nodiscard]] Layout compose(const Layout& inner) const;
  /// Twice the dimensions: those within a tile of these sizes, and then those that pick the tile.
  [[nodiscard]] Layout tile(std::span<const int64_t> sizes) const;
  /// XORs the `bits` bits of each offset from bit `base` with those `shift` places higher.
  [[nodiscard]] Layout swizzle(int64_t bits, int64_t base, int64_t shift) const;

  /// The offset in the einsum language, with these axes as the coordinates.
  [[nodiscard]] std::string subscript(const std::vector<std::string>& axes) const;
  /// A table of the offsets, for one dimension or two.
  [[nodiscard]] std::string picture() const;

 private:
  struct Swizzle {
    int64_t bits = 0, base = 0, shift = 0;

    [[nodiscard]] int64_t mask() const { return ((int64_t{1} << bits) - 1) << base; }
  };

  [[nodiscard]] Layout with_modes(std::vector<Mode> modes) const;

  std::vector<Mode> modes_;
  Swizzle swizzle_;
};

}  // namespace einforge
