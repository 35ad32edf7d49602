#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "codegen/source/address.h"
#include "codegen/source/prelude.h"
#include "codegen/source/text.h"

namespace einforge::codegen::source {

/// Prints expressions from fit_vectors. What is shared, long, guarded or checked becomes
/// statements, which are added to `lines` before the text that uses them is returned.
class ExprPrinter {
 public:
  /// A failed check returns 1 + the position of its message in `messages`.
  ExprPrinter(Prelude& prelude, Names& names, Lines& lines, std::vector<std::string> messages = {});

  /// Gives a variable its name, until the end of the block.
  void name(const ir::Expr& e, std::string text);
  void name(const ir::Buffer& buffer, std::string text) { buffers_[buffer] = std::move(text); }

  /// From here on, whole vectors that are stored to `buffer` pass the caches by.
  void stream(const ir::Buffer& buffer) { streamed_.insert(buffer); }
  /// Makes such stores visible to other threads. It has to come before a return.
  void finish_streams();

  /// Runs `print`, which prints `roots`, and then forgets the names that it gave to values.
  void in_block(const ir::Exprs& roots, const std::function<void()>& print);
  /// Forgets values that read `written`, or any buffer if that is null.
  void forget_readers_of(const ir::Buffer& written);

  std::string text(const ir::Expr& e) { return term(e).text; }
  /// A literal, or the name of a constant that holds the value that `e` has now.
  std::string held(const ir::Expr& e);
  std::string pointer(const ir::Buffer& buffer, const ir::Expr& index);
  /// Without its semicolon. `mask` is null or a vector.
  std::string store(const ir::Buffer& buffer, const ir::Expr& index, const ir::Expr& value,
                    const ir::Expr& mask);

  /// What is printed for a load or a store besides its value.
  static ir::Exprs access_operands(const ir::Expr& index, const ir::Expr& mask);

 private:
  /// Coarser than C's precedence, so that mixtures that compilers warn of get parentheses.
  enum class Binding : uint8_t { Choice, Logic, Bits, Comparison, Sum, Product, Unary, Atom };

  enum class Naming : uint8_t { IfShared, IfSharedOrLong, Always };

  struct Term {
    std::string text;
    Binding binding = Binding::Atom;
  };

  /// Buffers share the bits of a word, which at worst makes a value be printed again.
  using BufferSet = uint64_t;

  struct Known {
    std::string name;
    BufferSet reads;
  };

  // Names and statements, in expressions.cpp.
  BufferSet set_of(const ir::Buffer& buffer);
  ir::Type printed_type(const ir::Expr& e) const;
  /// Whether a name would be no easier to read.
  bool is_trivial(const ir::Expr& e) const;
  Term term(const ir::Expr& e, Naming naming = Naming::IfSharedOrLong);
  /// Text that is short enough to be written twice.
  std::string repeatable(const ir::Expr& e);
  std::string declare(const ir::Expr& e, std::string_view value);
  Term guard(const ir::Expr& e);
  Term check(const ir::Expr& e);
  bool is_tile_operand(const ir::Expr& load) const;
  Term load(const ir::Expr& e);
  std::string access(std::string_view verb, const ir::Buffer& buffer, const Address& address,
                     ir::Type type, const ir::Expr& value, const ir::Expr& mask);

  // Operators, in operators.cpp.
  Term compute(const ir::Expr& e);
  std::string operand(const ir::Expr& e, Binding least);
  /// Beside a vector, a Broadcast can be written as its scalar.
  std::string operand_beside(const ir::Expr& e, const ir::Expr& other, Binding least);
  std::string mask(const ir::Expr& e, ir::Type of, Binding least);
  std::string typed(const ir::Expr& scalar);
  Term apply(std::string_view helper, ir::Type type, const ir::Exprs& args,
             std::optional<ir::Type> second = {});
  Term infix(const ir::Expr& e, std::string_view symbol, Binding binding);
  Term narrowed(ir::Type type, Term value);
  Term arithmetic(const ir::Expr& e, std::string_view symbol, std::string_view wrapping);
  Term logic(const ir::Expr& e, std::string_view symbol);
  Term select(const ir::Expr& e);
  Term cast(const ir::Expr& e);
  Term math(const ir::Expr& e);
  Term ramp(const ir::Expr& e);
  Term shuffle(const ir::Expr& e);

  Prelude& prelude_;
  Names& names_;
  Lines& lines_;
  std::vector<std::string> messages_;
  std::unordered_map<ir::Buffer, std::string> buffers_;
  std::unordered_map<ir::Buffer, size_t> buffer_numbers_;
  std::unordered_set<ir::Buffer> streamed_;
  std::unordered_map<ir::Expr, Known> known_;
  ir::Exprs in_order_, readers_;
  std::unordered_map<ir::Expr, int> uses_;  ///< In the innermost block.
  BufferSet reads_ = 0;                     ///< By the expression that is being printed, so far.
  int temporaries_ = 0;
};

}  // namespace einforge::codegen::source
