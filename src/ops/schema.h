#pragma once

// What an operator takes, and which of its sizes may vary without another compilation.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "einforge/ops.h"

namespace einforge::ops {

class Definition;

enum class Kind : uint8_t {
  Tensor,
  Tensors,
  Number,  ///< A tensor, or a number that becomes one of rank 0. Its value compiles nothing.
  Size,    ///< An integer that may vary. A program sees it as the shape [0, n].
  // The rest are settings: each value is another program.
  Integer,
  Integers,
  Real,
  Flag,
  Text,
};

/// One word of a tensor's dimensions, as in "~batch+ ~tokens:128 heads .".
///
///   .  name    A fixed size. All dimensions of one name are equal.
///   ~name:128  A size that varies, with the sample to plan for; by default 1.
///   name+      Any number of such dimensions, matched from the right. The last takes the sample.
///   *          Any number of varying dimensions that also lead each result. A call joins them.
///   @  @.      Not a dimension: the one that the setting `dim` picks varies alone, or is fixed.
struct Word {
  std::string_view name;
  bool varies = false;
  bool is_group = false;
  int64_t sample = 1;
};

inline constexpr std::string_view kRows = "rows";  ///< The name of "*".

struct Parameter {
  std::string_view name;
  Kind kind = Kind::Tensor;
  std::optional<Arg::Value> fallback;  ///< None if it is required.
  std::vector<Word> dims;
  std::optional<Word> along;
  /// The flag that swaps its last two dimensions. A transposed view turns it over, and is not
  /// copied. A vector may stand in for the matrix, and is then its "depth".
  std::string_view transposed_by;
  bool is_frozen = false;  ///< Whether the library made it, and never changes it.

  [[nodiscard]] Parameter optional() const;
  [[nodiscard]] Parameter transposable(std::string_view flag) const;
};

Parameter tensor(std::string_view name, std::string_view dims);
Parameter tensors(std::string_view name, std::string_view dims);
Parameter number(std::string_view name, std::string_view dims, std::optional<Arg> fallback = {});
Parameter size(std::string_view name, std::string_view word);
Parameter integer(std::string_view name, std::optional<int64_t> fallback = {});
Parameter integers(std::string_view name, std::optional<std::vector<int64_t>> fallback = {});
Parameter real(std::string_view name, std::optional<double> fallback = {});
Parameter flag(std::string_view name, bool fallback = false);
Parameter text(std::string_view name, std::optional<std::string_view> fallback = {});

/// The values of one size up to `most`, which share a kernel. A class of 1 has that size fixed.
struct SizeClass {
  int64_t most, sample;
};

struct Schema {
  std::string_view name;
  void (*define)(Definition&);
  std::vector<Parameter> parameters;
  /// The size that chooses among `classes`. All are compiled at once, and the last has no end.
  std::string_view classed_by;
  std::vector<SizeClass> classes;
  /// The list of integers whose length is that of each group called "features".
  std::string_view features;
  bool broadcasts = false;  ///< Whether a group's dimension of 1 goes with any size.

  [[nodiscard]] size_t position_of(std::string_view parameter) const;
};

/// One for each parameter, and of its kind unless it is an optional one that is absent.
using Values = std::vector<Arg::Value>;

/// Refuses arguments that are missing, unknown or of the wrong kind.
Values bind_arguments(const Schema& schema, std::vector<Arg> arguments);

/// What one dimension is. Two with the same name and number are equal.
struct Label {
  std::string_view name;  ///< Empty if it is tied to no other.
  int number = -1;
  bool varies = false;
  int64_t sample = 1;

  [[nodiscard]] bool is(const Label& other) const {
    return !name.empty() && name == other.name && number == other.number;
  }
};

/// For item number `item` of a parameter. Refuses a wrong rank.
std::vector<Label> labels_of(const Schema& schema, const Values& values, size_t parameter, int rank,
                             int item);

/// `dim` counted from the front. Refuses one that a tensor of this rank lacks.
int wrap_dim(std::string_view name, int64_t dim, int rank);

/// Those of QuantizedLinear too.
const std::vector<Schema>& schemas();
const Schema& find_schema(std::string_view name);

}  // namespace einforge::ops
