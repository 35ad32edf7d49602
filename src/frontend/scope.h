#pragma once

// The names of an einsum program, and the Graph that it is building.

#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "frontend/arithmetic.h"
#include "frontend/declaration.h"
#include "frontend/parser.h"
#include "graph/graph.h"

namespace einforge::frontend {

struct Tensor {
  enum class Role : uint8_t { Input, Constant, Scalar, Result };

  Role role = Role::Result;
  ir::Buffer buffer;           ///< Its latest version.
  std::string declared_dtype;  ///< As graph::Port has it.
  bool is_written = false;

  /// An element of it.
  [[nodiscard]] Value value_at(ir::Exprs indices) const;
};

/// Where a load is written, for errors that are found once the Graph is whole.
struct Access {
  ir::Expr load;  ///< Null for what a scatter writes.
  const Node* subscript = nullptr;
};

/// A mistake here is a Mistake, unless a node says where it is.
class Scope {
 public:
  Scope(const Source& source, bool prints) : source_(source), prints_(prints) {}

  [[nodiscard]] const Source& source() const { return source_; }
  /// Whether print() does more than give its argument.
  [[nodiscard]] bool prints() const { return prints_; }
  graph::Graph& graph() { return graph_; }

  void declare(const Declaration& declaration, Tensor::Role role);
  /// The same name gives the same variable, and needs the same sample.
  ir::Expr declare_size(const std::string& name, int64_t sample);
  /// An `alter` scalar. The same name gives the same scalar, and needs the same default.
  Value declare_scalar(const std::string& name, const ir::Expr& default_value);
  /// Gives a name to a new tensor, or a new version to an old one.
  void define(const std::string& name, Tensor tensor) { tensors_[name] = std::move(tensor); }

  [[nodiscard]] const Tensor* find_tensor(const std::string& name) const;
  [[nodiscard]] const graph::Size* find_size(const std::string& name) const;
  /// The tensor that `name` names.
  [[nodiscard]] const Tensor& tensor(const Node& name) const;
  /// The tensor that a Subscript addresses, with the right number of subscripts.
  [[nodiscard]] const Tensor& subscripted(const Node& subscript) const;
  /// `tensor.val(dim)`. Rank 0 counts as the shape [1].
  [[nodiscard]] ir::Expr dimension(const Node& name, const Node& dim, const Number& number) const;
  [[nodiscard]] std::vector<std::string> tensor_names() const;

  /// A name that no program can spell.
  std::string hidden_name(const std::string& hint);
  /// Refuses a stage whose output is too large.
  void add_stage(graph::Stage stage, std::vector<Access> accesses);
  [[nodiscard]] const std::vector<Access>& accesses(size_t stage) const { return accesses_[stage]; }

  /// They come before the next stage, but stay out of the Graph until insert_probes().
  void add_probes(std::vector<graph::Stage> probes);
  void insert_probes();

  void warn(Warning kind, Span span, const std::string& message);

 private:
  void check_bytes(const std::string& name, const ir::Buffer& buffer) const;

  const Source& source_;
  bool prints_;
  graph::Graph graph_;
  std::vector<std::pair<size_t, graph::Stage>> probes_;
  std::unordered_map<std::string, Tensor> tensors_;
  std::unordered_map<std::string, ir::Expr> defaults_;
  std::vector<std::vector<Access>> accesses_;
  std::set<Warning> warned_;
  int hidden_names_ = 0;
};

}  // namespace einforge::frontend
