#include "frontend/interface.h"

#include <algorithm>

#include "frontend/statement.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

class Reader {
 public:
  void add(const Statement& statement) {
    axes_.clear();
    if (!statement.is_scatter) interface_.ties.try_emplace(statement.name());
    scan(statement.target);
    scan(statement.value);
    for (const Range& range : statement.ranges) {
      if (range.sample) add_keyword(range.bounds[0].text);
      for (const Node& bound : range.bounds) scan(bound);
    }
  }

  Interface finish() {
    for (auto& entry : interface_.ties) {
      for (int& tie : entry.second) tie = root(tie);
    }
    return std::move(interface_);
  }

 private:
  [[nodiscard]] int root(int tie) const {
    while (parents_[tie] != tie) tie = parents_[tie];
    return tie;
  }

  void add_keyword(std::string_view name) {
    if (std::ranges::count(interface_.keywords, name) == 0) interface_.keywords.emplace_back(name);
  }

  void scan(const Node& node) {
    if (node.kind == NodeKind::Subscript && node[0].kind == NodeKind::Name) add_access(node);
    if (node.kind == NodeKind::Call && node[0].text == "alter" && node.children.size() > 1) {
      const std::string& text = node[1].kind == NodeKind::Labelled ? node[1][0].text : node[1].text;
      add_keyword(trim(std::string_view(text).substr(0, text.find(':'))));
    }
    for (const Node& child : node.children) scan(child);
  }

  void add_access(const Node& node) {
    const auto [entry, is_new] = interface_.ties.try_emplace(node[0].text);
    if (is_new) interface_.inputs.push_back(entry->first);
    std::vector<int>& ties = entry->second;
    for (size_t d = 0; d + 1 < node.children.size(); ++d) {
      if (d == ties.size())
        ties.push_back(parents_.emplace_back(static_cast<int>(parents_.size())));
      if (node[d + 1].kind != NodeKind::Name) continue;
      const int first = axes_.try_emplace(node[d + 1].text, ties[d]).first->second;
      parents_[root(ties[d])] = root(first);
    }
  }

  Interface interface_;
  std::vector<int> parents_;
  std::map<std::string, int> axes_;  ///< Of one statement: the first dimension that each indexes.
};

}  // namespace

Interface interface_of(std::string_view text) {
  Reader reader;
  for (const Statement& statement : parse_statements(Source(text))) reader.add(statement);
  return reader.finish();
}

}  // namespace einforge::frontend
