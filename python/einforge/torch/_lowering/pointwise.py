"""Operators on each element by itself."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from einforge.torch._lowering.indexing import Dim, dense, is_uniform, refine
from einforge.torch._lowering.program import Program
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Size, Unsupported
from einforge.torch._lowering.values import Real, Value, convert, literal, name_of, working_type
from einforge.torch._lowering.views import expand

_TANH_SCALE = math.sqrt(2 / math.pi)
_CUBIC = f"({_TANH_SCALE} * ({{0}} + 0.044715 * {{0}} * {{0}} * {{0}}))"
_GELU = {
    "none": f"0.5 * {{0}} * (1.0 + erf({{0}} * {math.sqrt(0.5)}))",
    "tanh": f"0.5 * {{0}} * (1.0 + tanh{_CUBIC})",
}
_SAME_NAME = (
    "exp log sqrt rsqrt sin cos tan tanh erf erfc sigmoid asin acos atan sinh cosh asinh acosh "
    "atanh exp2 expm1 log2 log10 log1p lgamma abs"
)
# Operands have the working type of the result.
_FORMULAS = {
    **{name: f"{name}({{0}})" for name in _SAME_NAME.split()},
    "neg": "{0} * -1",  # Unlike 0 - x, it turns the sign of zero.
    "reciprocal": "1.0 / {0}",
    "relu": "max({0}, 0)",
    "silu": "{0} / (1.0 + exp(-{0}))",
    "sign sgn": "({0} > 0) - ({0} < 0)",
    "mul.Tensor mul.Scalar": "{0} * {1}",
    "div.Tensor div.Scalar": "{0} / {1}",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "pow.Tensor_Tensor pow.Scalar": "{0} ** {1}",
    "atan2": "atan2({0}, {1})",
    "hypot": "hypot({0}, {1})",
    "copysign.Tensor copysign.Scalar": "copysign({0}, {1})",
    "tanh_backward": "{0} * (1.0 - {1} * {1})",
    "sigmoid_backward": "{0} * (1.0 - {1}) * {1}",
    "threshold_backward": "0 if {1} <= {2} else {0}",
    **{
        f"bitwise_{name}.Tensor bitwise_{name}.Scalar": f"bitwise_{name}({{0}}, {{1}})"
        for name in ("and", "or", "xor")
    },
}
_ROUNDINGS = {"floor": "rfloor", "ceil": "rceil", "trunc": "trunc", "round": "rint"}
# Operands have their common type, and the result is bool.
_TESTS = {
    "eq.Tensor eq.Scalar": "{0} == {1}",
    "ne.Tensor ne.Scalar": "{0} != {1}",
    "lt.Tensor lt.Scalar": "{0} < {1}",
    "le.Tensor le.Scalar": "{0} <= {1}",
    "gt.Tensor gt.Scalar": "{0} > {1}",
    "ge.Tensor ge.Scalar": "{0} >= {1}",
    "isnan": "{0} != {0}",
    "isinf": "isinf({0}) != 0",
    "logical_not": "{0} == 0",
    "logical_and": "({0} != 0) & ({1} != 0)",
    "logical_or": "({0} != 0) | ({1} != 0)",
    "logical_xor": "({0} != 0) != ({1} != 0)",
}
_POWERS = {0.5: "sqrt({0})", -0.5: "rsqrt({0})", -1: "1.0 / {0}", -2: "1.0 / ({0} * {0})"}


def common_dims(values: Sequence[Value], shape: Sequence[Size]) -> list[Dim]:
    """Cut wherever one of `values` is, and laid out as the first that fills the whole shape."""
    everyone = [expand(value, shape).dims for value in values]
    uniform = [all(is_uniform(dims[d]) for dims in everyone) for d in range(len(shape))]
    varying = [d for d, same in enumerate(uniform) if not same]
    lead = next(
        (dims for dims in everyone if all(factor.stride for d in varying for factor in dims[d])),
        None,
    )
    result = list(lead or everyone[0])
    for dims in everyone:
        result = [refine(own, other) for own, other in zip(result, dims, strict=True)]
    if lead is not None:
        return result
    laid = dense(result)
    return [own if same else new for own, new, same in zip(result, laid, uniform, strict=True)]


def compute(
    program: Program,
    formula: str,
    operands: Sequence[Value | str],
    shape: Sequence[Size],
    dtype: Any,
) -> Value:
    """One statement. An operand that is text stands for itself."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    if not values:
        raise Unsupported("it has no tensor operand")
    statement = program.statement(common_dims(values, shape))
    texts = [x if isinstance(x, str) else x.read(statement.indices) for x in operands]
    text = f"({formula.format(*texts)})"
    return statement.assign(
        f"{text} != 0" if dtype == torch.bool else f"{text}.cast(`{name_of(dtype)}`)", dtype
    )


def _typed(operand: Any, dtype: Any, working: Any) -> Value | str:
    """A number keeps its digits, as it does in PyTorch's 16-bit kernels."""
    if isinstance(operand, Value):
        return operand.to(dtype if operand.rank or not dtype.is_floating_point else working).to(
            working
        )
    if dtype.is_floating_point:
        return literal(operand, working)
    return convert(literal(operand, dtype), dtype, working)


def apply(call: Call, formula: str, *operands: Any) -> Value:
    working = working_type(call.dtype)
    typed = [_typed(operand, call.dtype, working) for operand in operands]
    return compute(call.program, formula, typed, call.shape, call.dtype)


def _exactly(operand: Any, dtype: Any) -> Value | str:
    return operand.to(dtype) if isinstance(operand, Value) else literal(operand, dtype)


def _test(call: Call, formula: str, *operands: Any) -> Value:
    numbers = [
        x if isinstance(x, int | float) else 0.0 if isinstance(x, Real) else 0 for x in operands
    ]
    examples = [call.examples.get(id(x), n) for x, n in zip(operands, numbers, strict=True)]
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    common = elementwise_dtypes(*examples, type_promotion_kind=kind)[1]
    typed = [_exactly(operand, common) for operand in operands]
    return compute(call.program, formula, typed, call.shape, torch.bool)


def _register(names: str, lower: Callable[..., Value], formula: str) -> None:
    rule(names)(lambda call, *operands: lower(call, formula, *operands))


def _round(call: Call, function: str, x: Value) -> Value:
    return apply(call, f"{function}({{0}})", x) if x.dtype.is_floating_point else x


for _table, _lower in (_FORMULAS, apply), (_TESTS, _test), (_ROUNDINGS, _round):
    for _names, _formula in _table.items():
        _register(_names, _lower, _formula)


def _combine(call: Call, sign: str, a: Any, b: Any, alpha: Any) -> Value:
    return apply(call, f"{{0}} {sign} {{1}}" + ("" if alpha == 1 else " * {2}"), a, b, alpha)


@rule("add.Tensor add.Scalar")
def _add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return _combine(call, "+", a, b, alpha)


@rule("sub.Tensor sub.Scalar")
def _subtract(call: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return _combine(call, "-", a, b, alpha)


@rule("rsub.Tensor rsub.Scalar")
def _subtract_from(call: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return _combine(call, "-", b, a, alpha)


@rule("pow.Tensor_Scalar")
def _power(call: Call, x: Value, exponent: Any) -> Value:
    if call.dtype.is_floating_point and exponent in _POWERS:
        return apply(call, _POWERS[exponent], x)
    if exponent in (0, 1, 2, 3, 4):
        return apply(call, f"{{0}} ** {int(exponent)}", x)
    return apply(call, "{0} ** {1}", x, exponent)


def _whole_divisor(call: Call, divisor: Any) -> None:
    """PyTorch raises where an integer is divided by zero, and einforge would not."""
    if call.dtype.is_floating_point:
        raise Unsupported("it divides floats with rounding")
    if not isinstance(divisor, int) or not 0 < abs(divisor) <= torch.iinfo(call.dtype).max:
        raise Unsupported("an integer divisor may be zero")


@rule("div.Tensor_mode div.Scalar_mode floor_divide")
def _divide(call: Call, a: Any, b: Any, rounding_mode: str | None = "floor") -> Value:
    if rounding_mode is None:
        return apply(call, "{0} / {1}", a, b)
    _whole_divisor(call, b)
    floor = "{0} // {1} - (({0} % {1} != 0) & (({0} < 0) != ({1} < 0)))"
    return apply(call, floor if rounding_mode == "floor" else "{0} // {1}", a, b)


@rule("remainder.Tensor remainder.Scalar")
def _remainder(call: Call, a: Any, b: Any) -> Value:
    if call.dtype.is_floating_point:
        rest = "fmod({0}, {1})"
        return apply(
            call, f"{rest} + {{1}} if {rest} != 0 and ({rest} < 0) != ({{1}} < 0) else {rest}", a, b
        )
    _whole_divisor(call, b)
    return apply(call, "{0} % {1}", a, b)


@rule("fmod.Tensor fmod.Scalar")
def _fmod(call: Call, a: Any, b: Any) -> Value:
    if call.dtype.is_floating_point:
        return apply(call, "fmod({0}, {1})", a, b)
    _whole_divisor(call, b)
    return apply(call, "{0} - {0} // {1} * {1}", a, b)


@rule("bitwise_not")
def _invert(call: Call, x: Value) -> Value:
    return apply(call, "{0} == 0" if call.dtype == torch.bool else "bitwise_not({0})", x)


@rule("clamp clamp.Tensor clamp_min clamp_min.Tensor")
def _clamp(call: Call, x: Value, low: Any = None, high: Any = None) -> Value:
    formula = "{0}" if low is None else "max({0}, {1})"
    formula = formula if high is None else f"min({formula}, {{2}})"
    ends = [x if end is None else end for end in (low, high)]
    if not call.dtype.is_floating_point and call.dtype != torch.bool:
        limits = torch.iinfo(call.dtype)
        ends = [min(max(e, limits.min), limits.max) if isinstance(e, int) else e for e in ends]
    return apply(call, formula, x, *ends)


@rule("clamp_max clamp_max.Tensor")
def _clamp_above(call: Call, x: Value, high: Any) -> Value:
    return _clamp(call, x, None, high)


@rule("hardtanh")
def _hardtanh(call: Call, x: Value, low: Any = -1, high: Any = 1) -> Value:
    return _clamp(call, x, low, high)


@rule("gelu")
def _gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    return apply(call, _GELU[approximate], x)


@rule("where.self")
def _where(call: Call, condition: Value, a: Any, b: Any) -> Value:
    sides = [_exactly(side, call.dtype) for side in (a, b)]
    return compute(call.program, "{0} if {2} else {1}", [*sides, condition], call.shape, call.dtype)


@rule("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(call: Call, x: Value, mask: Value, filling: Any) -> Value:
    return _where(call, mask, filling, x)


@rule("_to_copy prims.convert_element_type")
def _convert(call: Call, x: Value, *_: Any, **__: Any) -> Value:
    return call.program.convert(x, call.dtype)


@rule("copy fill.Tensor")
def _copy(call: Call, _: Value, source: Any, non_blocking: bool = False) -> Value:
    if not isinstance(source, Value):
        raise Unsupported("its source is a number")
    return expand(_convert(call, source), call.shape)
