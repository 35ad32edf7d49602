#pragma once

// Text that several families of operators share. A `value` is an expression with no loose operator.

#include <string>
#include <string_view>
#include <vector>

#include "ops/definition.h"

namespace einforge::ops {

/// One row, a few, and many: a product is planned differently for each.
std::vector<SizeClass> row_classes();

/// `name` is "relu", "gelu", "gelu_tanh", "silu", "sigmoid" or "tanh".
std::string activated(std::string_view name, std::string_view value);

/// Gives `sum`, plus "bias" along N, through "activation", as "out_dtype" or else `dtype`. The
/// operator need not have these parameters. `point` lists the result's axes.
void give_product(Definition& d, std::string_view point, std::string sum, const std::string& dtype);

/// The dimensions of `tensor` before its last `kept`, broadcast to the last of the axes A0 to
/// A{count - 1}.
std::string broadcast_axes(const Given& tensor, int kept, int count);
/// "where A0 in ...", for those axes.
std::string broadcast_extents(const std::vector<const Given*>& tensors, int kept, int count);

/// RoPE of the features `source` + "D]", which are `depth` many, by the row `position` of the
/// tables.
std::string rotated(const Definition& d, const std::string& source, int64_t depth,
                    std::string_view cos, std::string_view sin, const std::string& position,
                    bool is_interleaved);

/// `position`, kept below `extent` in a way that the compiler can prove. It then checks nothing,
/// and may pack what is read there.
std::string clamped(const std::string& position, const std::string& extent);

/// How real numbers are stored in a byte or less.
struct Code {
  std::string name;  ///< "int8", "int4", "float8_e4m3fn" or "float8_e5m2".

  /// From the tensor's own dtype, or for uint8 the setting `otherwise`.
  static Code of(const Definition& d, const Given& tensor, std::string_view otherwise);

  [[nodiscard]] double largest() const;
  /// Rounds a float32 to nearest, and saturates.
  [[nodiscard]] std::string encoded(const std::string& value) const;
  /// As a float32.
  [[nodiscard]] std::string decoded(const std::string& stored) const;
};

/// Cuts each segment of {total} rows into blocks, so that tasks are alike however ragged those are.
/// It needs starts[B] and ends[B] for {segments} of them, and valid[]. It writes:
///   segment[W], offset[W]: whose block W is, and its first row there; used[W], 0 for a spare one.
///   place[T]: W * block + I for row T, or -1 if that is in no segment.
void write_blocks(Definition& d, int64_t block);

}  // namespace einforge::ops
