#include "frontend/rename.h"

#include <set>
#include <utility>

#include "frontend/statement.h"

namespace einforge::frontend {
namespace {

class Renamer {
 public:
  Renamer(const Replacements& tensors, const Replacements& sizes)
      : tensors_(tensors), sizes_(sizes) {}

  void add(const Statement& statement) {
    axes_.clear();
    find_axes(statement.target);
    find_axes(statement.value);
    for (const Range& range : statement.ranges) axes_.insert(range.axis.text);
    visit(statement.target, nullptr);
    visit(statement.value, nullptr);
    for (const Range& range : statement.ranges) {
      for (const Node& bound : range.bounds) visit(bound, &range);
      if (range.sample && sizes_.contains(range.bounds[0].text))
        edits_[range.bounds[0].span.end] = {range.sample->span.end, ""};
    }
  }

  [[nodiscard]] std::string apply(std::string_view text) const {
    std::string result;
    size_t done = 0;
    for (const auto& [begin, edit] : edits_) {
      result.append(text.substr(done, begin - done)).append(edit.second);
      done = edit.first;
    }
    return result.append(text.substr(done));
  }

 private:
  void find_axes(const Node& node) {
    for (size_t i = 0; i < node.children.size(); ++i) {
      if (node.kind == NodeKind::Subscript && i > 0 && node[i].kind == NodeKind::Name)
        axes_.insert(node[i].text);
      find_axes(node[i]);
    }
  }

  bool replace(const Node& name, const Replacements& table) {
    const auto found = table.find(name.text);
    if (found == table.end()) return false;
    edits_[name.mark.begin] = {name.mark.end, found->second};
    return true;
  }

  /// `range` is the one whose end this is part of, if any.
  void visit(const Node& node, const Range* range) {
    if (node.kind == NodeKind::Name) {
      const bool prefers_size =
          range != nullptr && (!range->is_range_call || range->axis.text == node.text);
      if (prefers_size || !axes_.contains(node.text)) replace(node, sizes_);
      return;
    }
    size_t next = 0;
    if (node.kind == NodeKind::Subscript) {
      replace(node[next++], tensors_);
    } else if (node.kind == NodeKind::Call && node[0].kind == NodeKind::Name) {
      ++next;
    } else if (node.kind == NodeKind::Call && node[0].kind == NodeKind::Attribute &&
               node[0][0].kind == NodeKind::Name) {
      const bool is_val = node[0].text == "val";
      const bool of_tensor = node[0].text == "dtype" || (is_val && node.children.size() > 1);
      if ((of_tensor && replace(node[0][0], tensors_)) || is_val) ++next;
    }
    for (; next < node.children.size(); ++next) visit(node[next], range);
  }

  const Replacements& tensors_;
  const Replacements& sizes_;
  std::set<std::string> axes_;
  std::map<size_t, std::pair<size_t, std::string>>
      edits_;  ///< From a beginning to an end and a text.
};

}  // namespace

std::string renamed(std::string_view text, const Replacements& tensors, const Replacements& sizes) {
  const Source source(text);
  Renamer renamer(tensors, sizes);
  for (const Statement& statement : parse_statements(source)) renamer.add(statement);
  return renamer.apply(source.text());
}

}  // namespace einforge::frontend
