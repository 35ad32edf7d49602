#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ir/dot.h"
#include "ir/instructions.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace einforge::lower {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kEachByte = 0x01010101;
constexpr int64_t kEachHalf = 0x00010001;

/// The bits of a word that may be set.
uint32_t possible_bits(const Expr& word, int depth = 6) {
  constexpr uint32_t kAll = ~uint32_t{0};
  if (const auto value = ir::as_int(word)) return static_cast<uint32_t>(*value);
  if (depth == 0 || word->args.empty()) return kAll;
  const auto of = [&](size_t operand) { return possible_bits(word[operand], depth - 1); };
  const bool keeps_bits = word.op() == Op::Broadcast || word.op() == Op::Cast;
  if (keeps_bits && word[0].type().is_integer() && word[0].type().bits == 32) return of(0);
  if (word.op() == Op::BitAnd) return of(0) & of(1);
  if (word.op() == Op::BitOr) return of(0) | of(1);
  if (word.op() != Op::Shl && word.op() != Op::Shr) return kAll;
  const int64_t count = ir::as_int(word[1]).value_or(-1);
  if (count < 0 || count >= 32) return kAll;
  const uint32_t bits = of(0);
  if (word.op() == Op::Shl) return bits << count;
  return word.type().is_signed() && bits >> 31 != 0 ? ~(~bits >> count) : bits >> count;
}

int64_t largest_byte(const Expr& word) {
  const uint32_t bits = possible_bits(word);
  return (bits | bits >> 8 | bits >> 16 | bits >> 24) & 0xff;
}

class DotFitter {
 public:
  explicit DotFitter(const Machine& machine) : machine_(machine) {}

  Expr operator()(const Expr& e) {
    if (e.op() != Op::Dot) return e;
    const ir::DotInstruction& wanted = ir::dot_instructions()[e->integer];
    if (const auto own = find(wanted.name, e)) return ir::dot(*own, e[0], e[1], e[2]);
    if (wanted.a != ir::kUInt8) return ir::expand_dot(e);
    if (const auto sdot = find("sdot", e)) return with_signed_bytes(*sdot, e);
    const auto bytes = find("vpmaddubsw", e);
    const auto halves = find("vpmaddwd", e);
    return bytes && halves ? in_halves(*bytes, *halves, e) : ir::expand_dot(e);
  }

 private:
  /// Two 16-bit sums in each lane, and how large either can be.
  struct Halves {
    Expr sums;
    int64_t most = 0;
  };
  /// A chain of dots so far is `base` + `low` + 16 * `high`.
  struct Chain {
    Expr base;
    Halves low, high;
  };

  [[nodiscard]] std::optional<int> find(std::string_view name, const Expr& e) const {
    const auto table = ir::dot_instructions();
    const auto found = std::ranges::find_if(table, [&](const ir::DotInstruction& each) {
      return each.name == name && machine_.has(each.feature) &&
             each.vector_bytes == e.type().lanes * e.type().bytes();
    });
    if (found == table.end()) return std::nullopt;
    return static_cast<int>(found - table.begin());
  }

  static Expr with_signed_bytes(int sdot, const Expr& e) {
    if (largest_byte(e[1]) < 128) return ir::dot(sdot, e[0], e[1], e[2]);
    const Expr signs = ir::constant(e[1].type(), 0x80 * kEachByte);
    return ir::dot(sdot, e[0], ir::binary(Op::BitXor, e[1], signs), e[2]) -
           ir::dot(sdot, ir::constant(e.type(), 0), signs, e[2]);
  }

  /// Sums stay in 16 bits for as long as they cannot overflow. Whole bytes would at once, so they
  /// go a nibble at a time.
  Expr in_halves(int bytes, int halves, const Expr& e) {
    constexpr int64_t kLimit = 32767;
    const auto word = [&](int64_t value) { return ir::constant(e[1].type(), value); };
    const auto nibbles = [&](const Expr& a) {
      return ir::binary(Op::BitAnd, a, word(0x0f * kEachByte));
    };
    const bool is_wide = largest_byte(e[1]) >= 128;
    const Expr low = is_wide ? nibbles(e[1]) : e[1];
    const int64_t growth = 2 * 128 * largest_byte(low);
    const auto known = chains_.find(e[0]);
    const bool continues =
        known != chains_.end() &&
        std::max(known->second.low.most, known->second.high.most) + growth <= kLimit;
    const Halves none{ir::constant(e.type(), 0)};
    Chain chain = continues ? known->second : Chain{e[0], none, none};
    const auto add = [&](Halves& to, const Expr& a) {
      to = {ir::dot(bytes, to.sums, a, e[2]), to.most + growth};
    };
    add(chain.low, low);
    if (is_wide) add(chain.high, nibbles(ir::binary(Op::Shr, e[1], word(4))));

    Expr total = chain.base;
    for (const auto& [part, weight] : {std::pair(chain.low, 1), std::pair(chain.high, 16)}) {
      if (part.most == 0) continue;
      total = ir::dot(halves, total, ir::bitcast(e[1].type(), part.sums), word(weight * kEachHalf));
    }
    chains_[total] = std::move(chain);
    return total;
  }

  const Machine& machine_;
  std::unordered_map<Expr, Chain> chains_;
};

}  // namespace

ir::Stmt expand_dots(const ir::Stmt& body, const Machine& machine) {
  if (ir::collect(ir::exprs_of(body), Op::Dot).empty()) return body;
  DotFitter fit(machine);
  ir::Rewriter expand(std::ref(fit));
  return ir::map_exprs(body, std::ref(expand));
}

}  // namespace einforge::lower
