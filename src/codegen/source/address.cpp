#include "codegen/source/address.h"

#include <cstdlib>

namespace einforge::codegen::source {
namespace {

using ir::Expr;
using ir::Op;

Address split(const Expr& index) {
  if (!index.type().is_vector()) return {index};
  if (index.op() == Op::Broadcast) return {index[0], ir::index(0)};
  if (index.op() == Op::Ramp) return {index[0], index[1]};
  if (index.op() == Op::Add) {
    for (const size_t side : {0, 1}) {
      if (index[side].op() != Op::Broadcast) continue;
      Address rest = split(index[1 - side]);
      rest.base = rest.base + index[side][0];
      return rest;
    }
  }
  if (index.op() == Op::Cast) {
    const ir::Type from = index[0].type();
    const bool fits = from.is_integer() && (from.bits < 32 || from.element() == ir::kInt32);
    if (fits) return {ir::index(0), {}, ir::cast(ir::kInt32, index[0])};
  }
  return {ir::index(0), {}, index};
}

}  // namespace

Address Address::of(const Expr& index, const Expr& mask) {
  Address address = split(index);
  if (!address.stride || address.is_contiguous() || !mask || !mask.type().is_vector()) {
    return address;
  }
  const auto step = ir::as_int(address.stride);
  const ir::Type type = step && std::abs(*step) < (1 << 20) ? ir::kInt32 : ir::kIndex;
  return {address.base,
          {},
          ir::ramp(ir::constant(type, 0), ir::cast(type, address.stride), index.type().lanes)};
}

}  // namespace einforge::codegen::source
