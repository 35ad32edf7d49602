#pragma once

// Where an operator writes its program, in the einsum language.
//
// Its tensors have their parameters' names; those of a list are numbered from 0. Text is a
// template, in which {name} stands for a fixed or varying dimension of that name, {R} for one axis
// for each dimension of "*", and anything else for what let() gave it.

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/einsum.h"
#include "ops/schema.h"

namespace einforge::ops {

/// One tensor among the arguments.
struct Given {
  frontend::Declaration declared;
  size_t parameter = 0;
  std::vector<Label> labels;
  std::string fp8;  ///< The caller's dtype, if it is an 8-bit float. The program reads uint8.

  [[nodiscard]] const std::string& name() const { return declared.name; }
  [[nodiscard]] const std::string& dtype() const { return declared.dtype; }
  [[nodiscard]] int rank() const { return static_cast<int>(declared.shape.size()); }
  /// Its size or its sample. In these three, a negative `d` counts from the end.
  [[nodiscard]] const frontend::Dim& dim(int d) const;
  /// As the program spells it.
  [[nodiscard]] std::string extent(int d) const;
  /// Refuses one that varies.
  [[nodiscard]] int64_t fixed(int d) const;
};

inline bool is_one(const frontend::Dim& dim) { return dim.name.empty() && dim.size == 1; }

/// Where the program will run.
struct Site {
  bool is_cpu = true;
  int threads = 1;
};

class Definition {
 public:
  /// Refuses dimensions that should be equal, and are not.
  Definition(const Schema& schema, const Values& values, std::vector<Given> given, Site site);

  [[nodiscard]] std::string_view name() const { return schema_.name; }
  [[nodiscard]] const Site& site() const { return site_; }
  [[nodiscard]] const std::vector<Given>& given() const { return given_; }

  [[nodiscard]] bool has(std::string_view parameter) const;
  /// Whether the operator has such a parameter, and it is given.
  [[nodiscard]] bool offers(std::string_view parameter) const;
  [[nodiscard]] const Given& tensor(std::string_view name) const;
  /// These refuse another dtype.
  const Given& floats(std::string_view name) const;
  const Given& indices(std::string_view name) const;
  const Given& of_dtype(std::string_view name, std::initializer_list<std::string_view> any) const;
  const Given& like(std::string_view name, const Given& model) const;

  [[nodiscard]] int64_t integer(std::string_view name, int64_t least = -kMostSetting,
                                int64_t most = kMostSetting) const;
  /// With a `count`, one integer stands for that many.
  [[nodiscard]] std::vector<int64_t> integers(std::string_view name, int count = -1,
                                              int64_t least = -kMostSetting) const;
  [[nodiscard]] double real(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;
  [[nodiscard]] const std::string& choice(std::string_view name,
                                          std::initializer_list<std::string_view> any) const;
  /// A dtype, or `otherwise` if none is given.
  [[nodiscard]] std::string dtype(std::string_view name, const std::string& otherwise) const;
  /// One of `of`'s dimensions, counted from the front.
  [[nodiscard]] int dim(std::string_view name, const Given& of) const;
  /// The product of the samples of the dimensions with that name.
  [[nodiscard]] int64_t sample(std::string_view label) const;

  void let(const std::string& name, std::string_view value);
  void let(const std::string& name, int64_t value);
  /// {A} and {Z}: the axes before and after the dimension `dim`, which is then {n} long.
  void let_around(const Given& tensor, int dim);
  [[nodiscard]] std::string fill(std::string_view pattern) const;
  /// The element of a Number at `subscripts`, or its only one.
  [[nodiscard]] std::string element(std::string_view name, std::string_view subscripts) const;
  /// A condition that fails the call, with this message, unless 0 <= index < extent.
  [[nodiscard]] std::string check(std::string_view index, std::string_view extent,
                                  std::string_view message) const;

  void write(std::string_view pattern);
  /// Writes, and makes what it assigns last the next result.
  void give(std::string_view pattern);

  /// Runs the definition. A program without outputs only updates its inputs.
  frontend::EinsumProgram program() &&;

 private:
  static constexpr int64_t kMostSetting = (int64_t{1} << 31) - 1;

  [[nodiscard]] const Arg::Value& value(std::string_view name) const;

  const Schema& schema_;
  const Values& values_;
  std::vector<Given> given_;
  Site site_;
  std::map<std::string, std::string, std::less<>> words_;
  frontend::EinsumProgram program_;
};

/// "A0, A1, ". A comma before a closing bracket is dropped when the text is written.
std::string axes(std::string_view stem, int count);
/// Likewise.
std::string listed(const std::vector<std::string>& items);
std::string joined(const std::vector<std::string>& items, std::string_view separator);
std::string literal(double value);
/// `pattern` with each {} replaced by the next of `parts`.
std::string spell(std::string_view pattern, std::initializer_list<Arg> parts);

}  // namespace einforge::ops
