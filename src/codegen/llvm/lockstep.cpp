#include "codegen/llvm/lockstep.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

namespace einforge::codegen {
namespace {

using ir::Expr;

constexpr size_t kMostChains = 4;
constexpr int kShortest = 12;
/// Bounds the recursion. Anything longer would run out of registers anyway.
constexpr int kDeepest = 96;

/// The vector operations of a value, operands first.
class Chain {
 public:
  explicit Chain(const Expr& value) : length_(add(value)) {}

  [[nodiscard]] bool is_long() const { return length_ >= kShortest; }
  [[nodiscard]] const ir::Exprs& steps() const { return steps_; }

 private:
  int add(const Expr& e) {
    if (!e.type().is_vector() || e.op() == ir::Op::Broadcast) return 0;
    if (const auto known = lengths_.find(e); known != lengths_.end()) return known->second;
    int longest = 0;
    for (size_t i = 0; !e->buffer && i < e->args.size(); ++i) {
      const bool is_guarded = e.op() == ir::Op::Guard && i == 1;
      if (!is_guarded) longest = std::max(longest, add(e[i]));
    }
    steps_.push_back(e);
    return lengths_[e] = longest + 1;
  }

  ir::Exprs steps_;
  std::unordered_map<Expr, int> lengths_;
  int length_;
};

const ir::Store* as_candidate(const ir::Stmt& statement) {
  const auto* store = ir::as<ir::Store>(statement);
  if (store == nullptr) return nullptr;
  const Expr& value = store->value;
  // Checks must fail in the order written.
  const bool fits = value.type().is_vector() && !value->has_check && value->depth >= kShortest &&
                    value->depth <= kDeepest;
  return fits ? store : nullptr;
}

}  // namespace

Lockstep lockstep_of(std::span<const ir::Stmt> statements) {
  std::vector<Chain> chains;
  for (const ir::Stmt& statement : statements.first(std::min(statements.size(), kMostChains))) {
    const ir::Store* store = as_candidate(statement);
    if (store == nullptr || store->buffer != ir::as<ir::Store>(statements[0])->buffer) break;
    Chain chain(store->value);
    if (!chain.is_long() || (!chains.empty() && chain.steps().size() != chains[0].steps().size()))
      break;
    chains.push_back(std::move(chain));
  }
  if (chains.size() < 2) return {};
  Lockstep lockstep{chains.size()};
  for (size_t step = 0; step < chains[0].steps().size(); ++step) {
    for (const Chain& chain : chains) lockstep.order.push_back(chain.steps()[step]);
  }
  return lockstep;
}

}  // namespace einforge::codegen
