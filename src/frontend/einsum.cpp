#include "frontend/einsum.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "frontend/stages.h"
#include "graph/bounds.h"
#include "graph/gradient.h"
#include "support/log.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

/// Also notes the line of each tensor that a statement makes or updates.
void add_statements(const std::vector<Statement>& statements, Scope& scope, bool updates_results) {
  graph::Graph& graph = scope.graph();
  graph.origin.text = scope.source().text();
  int line = 1;
  size_t counted = 0;
  for (const Statement& statement : statements) {
    const size_t begin = statement.target.span.begin;
    line += static_cast<int>(std::ranges::count(scope.source().text({counted, begin}), '\n'));
    counted = begin;
    size_t stage = graph.stages.size();
    add_statement(statement, scope, updates_results);
    graph.origin.lines.emplace(statement.name(), line);
    for (; stage < graph.stages.size(); ++stage) {
      graph.origin.lines.emplace(graph.stages[stage].name(), line);
    }
  }
}

void add_outputs(const std::vector<std::string>& names, Scope& scope) {
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : names) {
    const Tensor* tensor = scope.find_tensor(name);
    if (tensor == nullptr || !tensor->is_written) {
      fail("no statement computes the output '{:.80}'{}", decode_text(name),
           tensor == nullptr ? did_you_mean(name, scope.tensor_names()) : "");
    }
    if (!seen.insert(name).second) fail("the output '{}' is listed twice", name);
    scope.graph().outputs.push_back({name, tensor->buffer, tensor->declared_dtype});
  }
}

ProgramError located(const graph::OutOfRange& error, const Scope& scope) {
  const std::vector<Access>& accesses = scope.accesses(error.stage);
  const auto access = std::ranges::find(accesses, error.load, &Access::load);
  if (access == accesses.end()) return scope.source().error({}, error.what());
  const Node& subscript = *access->subscript;
  const bool is_written = error.dim + 1 < subscript.children.size();
  return scope.source().error(is_written ? subscript[error.dim + 1].span : subscript.span,
                              error.what());
}

void drop_repeats(std::vector<graph::Requirement>& requirements) {
  std::unordered_set<ir::Expr> seen;
  std::vector<graph::Requirement> distinct;
  for (graph::Requirement& requirement : requirements) {
    if (seen.insert(requirement.holds).second) distinct.push_back(std::move(requirement));
  }
  requirements = std::move(distinct);
}

graph::Graph gradient_of(graph::Graph graph, const std::vector<std::vector<int>>& orders) {
  for (const std::vector<int>& wrt : orders) graph = graph::differentiate(std::move(graph), wrt);
  graph::insert_checks(graph);
  drop_repeats(graph.requirements);
  return graph;
}

void collect_reads(const Node& node, std::set<std::string>& names) {
  if (node.kind == NodeKind::Attribute && node.text == "dtype") return;
  if (node.kind == NodeKind::Subscript && node[0].kind == NodeKind::Name) {
    names.insert(node[0].text);
  }
  for (const Node& child : node.children) collect_reads(child, names);
}

}  // namespace

graph::Graph build_graph(const EinsumProgram& program) {
  const PassTimer timer("front end");
  const Source source(program.text);
  const std::vector<Statement> statements = parse_statements(source);
  Scope scope(source, program.debug);
  for (const Declaration& input : program.inputs) scope.declare(input, Tensor::Role::Input);
  for (const Declaration& fixed : program.constants) scope.declare(fixed, Tensor::Role::Constant);
  scope.graph().defines = program.defines;
  add_statements(statements, scope, program.updates_results);
  add_outputs(program.outputs.empty() ? std::vector{statements.back().name()} : program.outputs,
              scope);
  graph::Graph unchecked = program.gradients.empty() ? graph::Graph{} : scope.graph();
  try {
    graph::insert_checks(scope.graph());
  } catch (const graph::OutOfRange& error) {
    throw located(error, scope);
  }
  if (!program.gradients.empty()) {
    unchecked.requirements = scope.graph().requirements;
    return gradient_of(std::move(unchecked), program.gradients);
  }
  drop_repeats(scope.graph().requirements);
  scope.insert_probes();
  return std::move(scope.graph());
}

Outline outline(std::string_view text) {
  const std::vector<Statement> statements = parse_statements(Source(text));
  std::set<std::string> read;
  std::set<std::string> assigned;
  std::set<std::string> scattered;
  for (const Statement& statement : statements) {
    (statement.is_scatter ? scattered : assigned).insert(statement.name());
    collect_reads(statement.target, read);
    collect_reads(statement.value, read);
    for (const Range& range : statement.ranges) {
      for (const Node& bound : range.bounds) collect_reads(bound, read);
    }
  }
  std::erase_if(read, [&](const std::string& name) {
    return assigned.contains(name) || scattered.contains(name);
  });
  return {{read.begin(), read.end()},
          {assigned.begin(), assigned.end()},
          {scattered.begin(), scattered.end()},
          statements.back().name()};
}

std::vector<std::string> Outline::outputs(const std::vector<std::string>& extra_outputs) const {
  std::set<std::string> names{last};
  for (const std::string& name : extra_outputs) {
    if (std::ranges::binary_search(assigned, name) || std::ranges::binary_search(scattered, name)) {
      names.insert(name);
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace einforge::frontend
