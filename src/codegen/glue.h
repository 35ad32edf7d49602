#pragma once

// The host code of an exported library, which has to do without einforge's runtime.
//
// It is built by calls that read like the code they make. There is one type, the 64-bit word: every
// target passes pointers and integers alike, so such functions can call C's and be called from it.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/expr.h"
#include "support/machine.h"

namespace llvm {
class Value;
}  // namespace llvm

namespace einforge::codegen {

class ValueBuilder;

inline constexpr int64_t kWordBytes = 8;

/// A signed integer or an address. Arithmetic wraps, and a comparison gives 0 or 1.
class Word {
 public:
  Word(int64_t number = 0) : number_(number) {}

  friend Word operator+(Word a, Word b) { return apply(ir::Op::Add, a, b); }
  friend Word operator-(Word a, Word b) { return apply(ir::Op::Sub, a, b); }
  friend Word operator*(Word a, Word b) { return apply(ir::Op::Mul, a, b); }
  friend Word operator/(Word a, Word b) { return apply(ir::Op::Div, a, b); }
  friend Word operator&(Word a, Word b) { return apply(ir::Op::BitAnd, a, b); }
  friend Word operator|(Word a, Word b) { return apply(ir::Op::BitOr, a, b); }
  friend Word operator<(Word a, Word b) { return apply(ir::Op::Lt, a, b); }
  friend Word operator>(Word a, Word b) { return apply(ir::Op::Lt, b, a); }
  friend Word operator<=(Word a, Word b) { return apply(ir::Op::Le, a, b); }
  friend Word operator>=(Word a, Word b) { return apply(ir::Op::Le, b, a); }
  friend Word operator==(Word a, Word b) { return apply(ir::Op::Eq, a, b); }
  friend Word operator!=(Word a, Word b) { return apply(ir::Op::Ne, a, b); }
  friend Word min(Word a, Word b) { return apply(ir::Op::Min, a, b); }
  friend Word max(Word a, Word b) { return apply(ir::Op::Max, a, b); }

 private:
  friend class Glue;

  Word(ValueBuilder& builder, llvm::Value* value) : builder_(&builder), value_(value) {}

  static Word apply(ir::Op op, Word a, Word b);
  [[nodiscard]] llvm::Value* in(ValueBuilder& builder) const;

  ValueBuilder* builder_ = nullptr;  ///< Null for a number.
  llvm::Value* value_ = nullptr;
  int64_t number_ = 0;
};

using Words = std::span<const Word>;

/// The address of element `position` of an array of words.
inline Word at(Word array, Word position) { return array + (position * kWordBytes); }

class Glue {
 public:
  using Block = std::function<void()>;
  using Body = std::function<void(Words parameters)>;

  /// A relocatable object of what `build` defines, for any CPU that has `machine`'s features.
  static std::string compile(const Machine& machine, const std::function<void(Glue&)>& build);

  [[nodiscard]] const Machine& machine() const { return machine_; }

  // Definitions. Each gives an address, which any function of the object may use.

  /// Private to the object. It returns 0 if `body` does not return.
  Word function(const std::string& name, size_t parameters, const Body& body);
  Word exported_function(const std::string& name, size_t parameters, const Body& body);
  /// A function that is assembled already, for an instruction that LLVM has no operation for.
  Word machine_code(std::string_view bytes);
  /// A function that another object or the C library defines.
  Word import(const std::string& name);
  /// Read-only, and aligned to 64 bytes.
  Word data(std::string_view bytes);
  Word text(std::string_view text);
  /// A writable word, at first 0.
  Word variable();
  void at_load(const Block& body);
  void at_unload(const Block& body);

  // Statements of the function that is being defined.

  void give(Word result);
  void give_if(Word condition, Word result);
  void when(Word condition, const Block& body);
  /// For 0 <= i < count.
  void repeat(Word count, const std::function<void(Word i)>& body);
  /// Again and again, until it gives 0.
  void loop(const std::function<Word()>& body);
  Word call(Word function, const std::vector<Word>& arguments);
  Word call_variadic(Word function, size_t fixed, const std::vector<Word>& arguments);
  /// The value of a C `int`, whose register has other bits beside it.
  Word from_int(Word word);
  Word select(Word condition, Word then, Word otherwise);

  /// Room for some words on the stack.
  Word local(size_t words);
  Word local(const std::vector<Word>& contents);
  /// Extends the sign.
  Word load(Word address, int bytes = kWordBytes);
  void store(Word address, Word value);
  Word atomic_load(Word address);
  /// Both give what was there.
  Word atomic_add(Word address, Word value);
  Word atomic_exchange(Word address, Word value);

  struct Checked {
    Word value;
    Word overflowed;  ///< Whether index arithmetic that the value depends on left int64.
  };
  /// An integer or bool expression that loads nothing. Index variables[i] has values[i].
  Checked evaluate(const ir::Expr& e, const ir::Exprs& variables, Words values);

 private:
  struct State;

  Glue(const Machine& machine, State& state) : machine_(machine), state_(state) {}

  Word define(const std::string& name, size_t parameters, const Body& body, bool exported);
  Word invoke(Word function, std::optional<size_t> fixed, const std::vector<Word>& arguments);
  void list_in_section(const char* section, const Block& body);
  Word word(llvm::Value* value);
  llvm::Value* integer(Word word);
  llvm::Value* pointer(Word word);

  const Machine& machine_;
  State& state_;
};

}  // namespace einforge::codegen
