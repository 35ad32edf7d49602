#include "ir/dot.h"

#include "ir/instructions.h"
#include "support/error.h"

namespace einforge::ir {
namespace {

/// Value number `position` of a word, widened to `type`.
Expr field_of(const Expr& word, Type field, int position, Type type) {
  const Expr bits = binary(Op::Shr, word, constant(word.type(), int64_t{position} * field.bits));
  if (!field.is_float()) return cast(type, cast(field, bits));
  return cast(type, bitcast(field, cast(field.with_code(TypeCode::UInt), bits)));
}

}  // namespace

Expr expand_dot(const Expr& e) {
  const DotInstruction& instruction = dot_instructions()[e->integer];
  ensure(!instruction.is_halved, "halved sums are made only where the machine has them");
  Expr sum = e[0];
  for (int j = 0; j < instruction.group; ++j) {
    sum = sum +
          field_of(e[1], instruction.a, j, e.type()) * field_of(e[2], instruction.b, j, e.type());
  }
  return sum;
}

}  // namespace einforge::ir
