#include "ir/verify.h"

#include <unordered_set>

#include "ir/traverse.h"
#include "support/error.h"

namespace einforge::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Exprs& given) : bound_(given.begin(), given.end()) {}

  void check(const Stmt& stmt) {
    if (!stmt) return;
    check(own_exprs(stmt));
    if (const auto* loop = as<For>(stmt)) {
      check_loop(*loop);
    } else if (const auto* scratch = as<Allocate>(stmt)) {
      check(scratch->buffer->shape);
      require(allocated_.insert(scratch->buffer).second, scratch->buffer->name,
              "is allocated twice");
      check(scratch->body);
      allocated_.erase(scratch->buffer);
    } else if (const auto* write = as<Store>(stmt)) {
      check(write->buffer);
    } else {
      for (const Stmt& child : children_of(stmt)) check(child);
    }
  }

 private:
  static void require(bool holds, const std::string& name, std::string_view otherwise) {
    if (!holds) internal_error(fmt::format("in the loop IR, '{}' {}", name, otherwise));
  }

  void check(const Buffer& buffer) const {
    require(buffer->scope == Scope::Global || allocated_.contains(buffer), buffer->name,
            "is used outside its allocation");
  }

  void check(const Exprs& exprs) const {
    visit(exprs, [&](const Expr& e) {
      require(e.op() != Op::Var || bound_.contains(e), e->name, "is used outside its loop");
      if (e->buffer) check(e->buffer);
      return true;
    });
  }

  void check_loop(const For& loop) {
    const std::string& name = loop.var->name;
    const bool is_vector = loop.kind == LoopKind::Vectorized;
    if (is_vector || loop.kind == LoopKind::Unrolled) {
      require(as_int(loop.begin) && as_int(loop.end), name, "needs constant bounds");
    }
    require(!is_vector || is_const(loop.begin, 0), name, "has lanes that do not start at 0");
    require(!in_vector_loop_ || !(is_vector || loop.kind == LoopKind::Parallel), name,
            "runs side by side within a vectorised loop");
    require(bound_.insert(loop.var).second, name, "is bound twice");
    const bool was_in_vector_loop = in_vector_loop_;
    in_vector_loop_ |= is_vector;
    check(loop.body);
    in_vector_loop_ = was_in_vector_loop;
    bound_.erase(loop.var);
  }

  std::unordered_set<Expr> bound_;
  std::unordered_set<Buffer> allocated_;
  bool in_vector_loop_ = false;
};

}  // namespace

void verify(const Stmt& stmt, const Exprs& given) { Verifier(given).check(stmt); }

}  // namespace einforge::ir
