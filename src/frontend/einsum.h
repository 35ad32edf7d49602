#pragma once

// The einsum language (docs/language.md), from text to a Graph.

#include <string>
#include <string_view>
#include <vector>

#include "frontend/declaration.h"
#include "graph/graph.h"

namespace einforge::frontend {

struct EinsumProgram {
  std::string text;                 ///< UTF-8, or a file's bytes as support/text.h decodes them.
  std::vector<Declaration> inputs;  ///< In call order.
  std::vector<Declaration> constants;
  std::vector<std::string> outputs;  ///< In order. Empty means the last statement's tensor.
  std::vector<graph::Define> defines;
  bool debug = false;  ///< Whether print() prints. Otherwise it only gives its argument.
  /// Each entry turns the program into its gradient with respect to the inputs at those positions.
  std::vector<std::vector<int>> gradients;
  /// Whether a scatter may update a computed tensor. Only generated programs need that.
  bool updates_results = false;
};

/// The Graph has been through graph::insert_checks. It has every declared input, used or not, and
/// then the `alter` scalars. A mistake in the text is a ProgramError; one elsewhere, an Error.
graph::Graph build_graph(const EinsumProgram& program);

/// The tensors that a program's text mentions. Each list is sorted and has no repeats.
struct Outline {
  std::vector<std::string> read;       ///< Has an element loaded, and is in neither list below.
  std::vector<std::string> assigned;   ///< By a dense statement.
  std::vector<std::string> scattered;  ///< Updated in place.
  std::string last;                    ///< What the last statement assigns or updates.

  /// Antares's outputs: `last` and the `extra_outputs` that some statement writes, sorted.
  [[nodiscard]] std::vector<std::string> outputs(
      const std::vector<std::string>& extra_outputs) const;
};

/// Checks only the syntax.
Outline outline(std::string_view text);

}  // namespace einforge::frontend
