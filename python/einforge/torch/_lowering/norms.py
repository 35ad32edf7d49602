"""Softmax, layer norm, and batch norm with fixed statistics."""

from collections.abc import Sequence
from typing import Any

from einforge.torch._lowering.pointwise import compute
from einforge.torch._lowering.reductions import fold, reduced_dims, spread
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Size, product
from einforge.torch._lowering.values import MINUS_INFINITY, Value, literal, working_type
from einforge.torch._lowering.views import reshape


def _exponentials(call: Call, x: Value, d: int, formula: str) -> Value:
    """`formula` of x, its maximum, exp(x - maximum), and the sum of those."""
    program, wide, dims = call.program, working_type(call.dtype), reduced_dims(x, d)
    x = x.to(wide)
    top = fold(program, x, dims, ">=!")
    weights = compute(program, "exp({0} - {1})", [x, top], x.shape, wide)
    total = fold(program, weights, dims, "+=!")
    return compute(program, formula, [x, top, weights, total], x.shape, call.dtype)


@rule("_softmax")
def _softmax(call: Call, x: Value, d: int, half_to_float: bool) -> Value:
    return _exponentials(call, x, d, "{2} / {3}")


@rule("_safe_softmax")
def _safe_softmax(call: Call, x: Value, d: int, dtype: Any = None) -> Value:
    formula = f"0 if {{1}} == {MINUS_INFINITY} else {{2}} / {{3}}"
    return _exponentials(call, x.to(call.dtype), d, formula)


@rule("_log_softmax")
def _log_softmax(call: Call, x: Value, d: int, half_to_float: bool) -> Value:
    return _exponentials(call, x, d, "{0} - {1} - log({3})")


@rule("native_layer_norm")
def _layer_norm(
    call: Call,
    x: Value,
    shape: Sequence[Size],
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> tuple[Value, Value, Value]:
    program, wide = call.program, working_type(call.dtype)
    x = x.to(wide)
    centre, squares = spread(program, x, range(x.rank - len(shape), x.rank))
    numbers = [literal(product(shape), wide), literal(eps, wide)]
    scale = compute(program, "rsqrt({0} / {1} + {2})", [squares, *numbers], centre.shape, wide)
    formula = "({0} - {1}) * {2}" + (" * {3}" if weight else "") + (" + {4}" if bias else "")
    affine = [part.to(wide) if part else "" for part in (weight, bias)]
    result = compute(program, formula, [x, centre, scale, *affine], x.shape, call.dtype)
    return result, centre.to(call.results[1].dtype), scale.to(call.results[2].dtype)


@rule("_native_batch_norm_legit_no_training", prepared=(1, 2, 3, 4))
def _batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    centre: Value,
    variance: Value,
    momentum: float,
    eps: float,
) -> tuple[Value, Value, Value]:
    """Folded to a scale and a shift, which the convolution before it applies to its registers."""
    program, wide, channels = call.program, working_type(call.dtype), centre.shape
    operands: list[Value | str] = [variance.to(wide), literal(eps, wide)]
    inverse = compute(program, "1.0 / sqrt({0} + {1})", operands, channels, wide)
    scale = inverse
    if weight:
        scale = compute(program, "{0} * {1}", [inverse, weight.to(wide)], channels, wide)
    operands = [centre.to(wide), scale, bias.to(wide) if bias else "0"]
    shift = compute(program, "{2} - {0} * {1}", operands, channels, wide)
    both = [reshape(part, [*channels, *[1] * (x.rank - 2)]) for part in (scale, shift)]
    result = compute(program, "{0} * {1} + {2}", [x.to(wide), *both], x.shape, call.dtype)
    return result, centre.to(call.results[1].dtype), inverse.to(call.results[2].dtype)
