#include "frontend/prints.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "frontend/arithmetic.h"
#include "graph/probe.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

/// On one line, and cut short if it is long.
std::string excerpt(std::string_view text) {
  constexpr size_t kMostBytes = 60;
  std::string shown;
  for (size_t offset = 0; offset < text.size();) {
    if (shown.size() >= kMostBytes) return shown + "...";
    const char32_t c = std::max(next_character(text, offset), U' ');
    if (c != U' ' || !shown.ends_with(' ')) append_character(shown, c);
  }
  return shown;
}

}  // namespace

void Prints::add(const Source& source, Span argument, const std::string& tensor,
                 const ir::Expr& value) {
  const ProgramError place = source.error(argument, "");
  calls_.push_back({fmt::format("{}:{} in {}: {}", place.line(), place.column(), tensor,
                                excerpt(source.text(argument))),
                    ir::boolean(true), value});
}

void Prints::restrict(size_t first, size_t last, const Value& condition, bool wanted) {
  for (size_t i = first; i < last; ++i) {
    const ir::Expr holds = condition.as_condition();
    calls_[i].condition = both(wanted ? holds : ir::logical_not(holds), calls_[i].condition);
  }
}

std::vector<graph::Stage> Prints::take(size_t first, const std::vector<graph::Axis>& axes,
                                       const std::vector<graph::Axis>& all) {
  std::vector<graph::Stage> probes;
  for (size_t i = first; i < calls_.size(); ++i) {
    const Call& call = calls_[i];
    ir::Exprs uses = graph::vars_of(axes);
    uses.insert(uses.end(), {call.condition, call.value});
    std::vector<graph::Axis> needed;
    // An axis comes after those that its range mentions.
    for (size_t k = all.size(); k-- > 0;) {
      const auto mentions = [&](const ir::Expr& e) { return ir::contains(e, all[k].var); };
      if (std::ranges::none_of(uses, mentions)) continue;
      needed.insert(needed.begin(), all[k]);
      uses.insert(uses.end(), {all[k].begin, all[k].end});
    }
    probes.push_back(graph::make_probe(call.label, std::move(needed), call.condition, call.value));
  }
  drop(first);
  return probes;
}

}  // namespace einforge::frontend
