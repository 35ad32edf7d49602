#include "arith/solver.h"

#include <algorithm>
#include <utility>

#include "arith/formula.h"

namespace einforge::arith {
namespace {

using ir::Expr;

/// For one question: a few milliseconds.
constexpr int64_t kStepsPerQuestion = 50'000;
/// Beyond this many cases, a condition on the sizes costs each call more than a Check would.
constexpr int kMostCases = 64;

/// Moves out the rows that share variables, however indirectly, with a parameter.
Inequalities take_connected(Inequalities& rows, std::vector<bool> reached) {
  Inequalities taken;
  const auto is_reached = [&](const Linear::Term& term) { return reached[term.variable]; };
  for (size_t i = 0; i < rows.size();) {
    if (std::ranges::none_of(rows[i].terms, is_reached)) {
      ++i;
      continue;
    }
    for (const Linear::Term& term : rows[i].terms) reached[term.variable] = true;
    std::swap(rows[i], rows.back());
    taken.push_back(std::move(rows.back()));
    rows.pop_back();
    i = 0;
  }
  return taken;
}

/// Walks the alternatives of a Formula, and leaves out those that contradict the rows so far.
class CaseSearch {
 public:
  CaseSearch(const std::unordered_set<Expr>& sizes, Simplifier& facts, Effort& shared)
      : shared_(shared),
        allowed_(std::clamp<int64_t>(shared.left(), 0, kStepsPerQuestion)),
        effort_(allowed_),
        encoder_(sizes, facts, effort_) {}

  /// Without `watched`, it only tries to show that there is no solution.
  Solver::Solution run(const ir::Exprs& conditions, const Expr& watched) {
    Formula whole;
    for (const Expr& condition : conditions) whole &= encoder_.encode(condition, true);
    if (watched) watched_ = encoder_.linear(watched);
    whole &= encoder_.definitions();
    only_refutes_ = !watched || whole.is_loose;
    explore(whole, 0, false);
    shared_.spend(allowed_ - effort_.left());
    return solution_;
  }

 private:
  [[nodiscard]] bool is_done() const {
    return ir::is_const(solution_.when, 1) ||
           (!solution_.is_complete && (only_refutes_ || effort_.left() < 0));
  }

  /// Assumes `formula`. The choices before `next` are already made.
  void explore(const Formula& formula, size_t next, bool is_loose) {
    const size_t old_rows = rows_.size();
    const size_t old_choices = choices_.size();
    rows_.insert(rows_.end(), formula.rows.begin(), formula.rows.end());
    for (const Formula::Choice& choice : formula.choices) choices_.push_back(&choice);
    is_loose |= formula.is_loose;
    if (!effort_.spend(rows_.size() + 1)) {
      solution_.is_complete = false;
    } else if (next == choices_.size()) {
      settle(is_loose);
    } else if (!project(rows_, {}, effort_).is_empty) {
      for (const Formula& alternative : *choices_[next]) {
        if (!is_done()) explore(alternative, next + 1, is_loose);
      }
    }
    rows_.resize(old_rows);
    choices_.resize(old_choices);
  }

  /// One case, with every choice made.
  void settle(bool is_loose) {
    Inequalities free = rows_;
    const Inequalities tied = take_connected(free, encoder_.parameters());
    const Search search = find_point(std::move(free), effort_);
    if (!search.point && search.is_complete) return;
    const Projection sizes = project(tied, encoder_.parameters(), effort_);
    if (sizes.is_empty || project(sizes.rows, {}, effort_).is_empty) return;
    if (only_refutes_ || is_loose || !search.point || !sizes.is_exact || ++cases_ > kMostCases) {
      solution_.is_complete = false;
      return;
    }
    Expr holds = ir::boolean(true);
    for (const Linear& row : sizes.rows) holds = ir::logical_and(holds, encoder_.decode(row));
    solution_.when = ir::logical_or(solution_.when, holds);
    if (!solution_.example) solution_.example = value_at(watched_, *search.point);
  }

  Effort& shared_;
  int64_t allowed_;
  Effort effort_;
  Encoder encoder_;
  Linear watched_;
  bool only_refutes_ = false;
  int cases_ = 0;
  Inequalities rows_;
  std::vector<const Formula::Choice*> choices_;
  Solver::Solution solution_{ir::boolean(false)};
};

}  // namespace

bool Solver::refutes(const ir::Exprs& conditions) {
  return CaseSearch(sizes_, facts_, effort_).run(conditions, {}).is_complete;
}

Solver::Solution Solver::solve(const ir::Exprs& conditions, const Expr& watched) {
  Solution solution = CaseSearch(sizes_, facts_, effort_).run(conditions, watched);
  solution.when = facts_(solution.when);
  return solution;
}

}  // namespace einforge::arith
