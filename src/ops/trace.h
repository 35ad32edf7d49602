#pragma once

// Joins the programs of several calls into one.

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "einforge/tensor.h"
#include "frontend/einsum.h"

namespace einforge::ops {

/// A traced tensor is on this kind of device. Its id is the trace's, and its data is a number.
inline bool is_traced(const DLTensor& tensor) { return tensor.device.device_type == kDLExtDev; }

/// It knows each of its tensors by a number. One thread at a time may use it.
class Trace {
 public:
  /// Refuses bad declarations.
  static std::shared_ptr<Trace> start(std::vector<frontend::Declaration> inputs,
                                      std::string backend);
  /// Refuses a tensor whose trace is over.
  static std::shared_ptr<Trace> of(const DLTensor& traced);

  Trace() = default;
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  [[nodiscard]] const std::string& backend() const { return backend_; }
  /// The inputs have the first numbers.
  [[nodiscard]] Tensor tensor(size_t number) const;
  /// A size that is a formula of others gets a name too.
  [[nodiscard]] std::vector<frontend::Dim> dims_of(size_t number);
  [[nodiscard]] const ir::Exprs& shape_of(size_t number) const { return tensors_[number].shape; }

  /// A tensor that is not traced becomes a constant: a copy, unless `owner` keeps it unchanged.
  size_t adopt(const DLTensor& tensor, const std::shared_ptr<const void>& owner);

  /// Appends `part`, whose inputs and then constants are `arguments`, and gives its outputs.
  /// `callee` starts the names of its tensors.
  std::vector<Tensor> include(std::string_view callee, const frontend::EinsumProgram& part,
                              std::span<const size_t> arguments);

  /// `names` may be empty.
  frontend::EinsumProgram finish(std::span<const DLTensor> results,
                                 const std::vector<std::string>& names);
  [[nodiscard]] std::span<const DLTensor> constants() const { return constants_; }
  [[nodiscard]] std::span<const std::shared_ptr<const void>> owners() const { return owners_; }

 private:
  enum class Role : uint8_t { Input, UpdatedInput, Constant, Result };
  struct Traced {
    std::string name, dtype;
    ir::Exprs shape;
    Role role;
  };

  const graph::Graph& graph_of(const frontend::EinsumProgram& part);
  ir::ExprMap match(const graph::Graph& part, std::span<const size_t> arguments,
                    std::map<std::string, std::string, std::less<>>& spellings) const;
  [[nodiscard]] std::string describe(const Traced& tensor) const;

  int32_t id_ = 0;
  std::string backend_;
  frontend::EinsumProgram program_;
  graph::Graph sizes_;  ///< Only for its sizes.
  std::vector<Traced> tensors_;
  ir::Exprs formulas_;
  std::vector<DLTensor> constants_;
  std::vector<std::shared_ptr<const void>> owners_;
  std::vector<size_t> constant_numbers_;
  std::map<std::string, graph::Graph> graphs_;  ///< A model's layers repeat.
  int parts_ = 0;
};

}  // namespace einforge::ops
