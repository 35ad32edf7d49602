"""Sums, extremes and their positions, variances, and running sums."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from einforge.torch._lowering.indexing import Factor, is_uniform
from einforge.torch._lowering.pointwise import compute
from einforge.torch._lowering.program import Program
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import product
from einforge.torch._lowering.values import Value, literal, working_type
from einforge.torch._lowering.views import replaced, reshape

Dims = Sequence[int] | int | None


def reduced_dims(x: Value, dims: Dims) -> list[int]:
    """None, or an empty list, means all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted(d % x.rank for d in listed) if x.rank else []


def fold(program: Program, x: Value, dims: Sequence[int], operator: str) -> Value:
    """The reduced dimensions stay, with size 1."""
    statement = program.statement([() if d in dims else dim for d, dim in enumerate(x.dims)])
    indices = [
        statement.over(x.dims[d]) if d in dims else own for d, own in enumerate(statement.indices)
    ]
    return statement.assign(x.at(indices), x.dtype, operator)


def mean(program: Program, x: Value, dims: Sequence[int]) -> Value:
    total = fold(program, x, dims, "+=!")
    count = literal(product(x.shape[d] for d in dims), x.dtype)
    return compute(program, "{0} / {1}", [total, count], total.shape, x.dtype)


def spread(program: Program, x: Value, dims: Sequence[int]) -> tuple[Value, Value]:
    """The mean, and the sum of squares about it."""
    centre = mean(program, x, dims)
    squares = compute(program, "({0} - {1}) ** 2", [x, centre], x.shape, x.dtype)
    return centre, fold(program, squares, dims, "+=!")


def _finish(call: Call, x: Value) -> Value:
    return reshape(call.program.convert(x, call.dtype), call.shape)


def _simple(operator: str) -> Callable[..., Value]:
    def lower(call: Call, x: Value, dims: Dims = None, keepdim: bool = False, **_: Any) -> Value:
        wide = x.to(call.dtype).to(working_type(call.dtype))
        return _finish(call, fold(call.program, wide, reduced_dims(x, dims), operator))

    return lower


rule("sum sum.dim_IntList")(_simple("+=!"))
rule("prod prod.dim_int")(_simple("*=!"))
rule("amax max")(_simple(">=!"))
rule("amin min")(_simple("<=!"))


def _truth(operator: str) -> Callable[..., Value]:
    def lower(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        listed = [] if dims == [] else reduced_dims(x, dims)
        return _finish(call, fold(call.program, x.to(torch.bool), listed, operator))

    return lower


rule("any any.dim any.dims")(_truth("|=!"))
rule("all all.dim all.dims")(_truth("&=!"))


@rule("mean mean.dim")
def _mean(call: Call, x: Value, dims: Dims = None, keepdim: bool = False, **_: Any) -> Value:
    wide = x.to(working_type(call.dtype))
    return _finish(call, mean(call.program, wide, reduced_dims(x, dims)))


@rule("var_mean.correction")
def _variance_and_mean(
    call: Call, x: Value, dims: Dims = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Value, Value]:
    listed, wide = reduced_dims(x, dims), working_type(call.dtype)
    centre, squares = spread(call.program, x.to(wide), listed)
    count = literal(product(x.shape[d] for d in listed), wide)
    lost = literal(1 if correction is None else correction, wide)
    operands: list[Value | str] = [squares, count, lost]
    variance = compute(call.program, "{0} / max({1} - {2}, 0)", operands, squares.shape, wide)
    return _finish(call, variance), _finish(call, centre)


@rule("var.correction")
def _variance(call: Call, *arguments: Any, **options: Any) -> Value:
    return _variance_and_mean(call, *arguments, **options)[0]


def _place(call: Call, x: Value, d: int | None, operator: str) -> Value:
    if d is None or x.rank == 0:
        x, d = reshape(x, [product(x.shape)]), 0
    d %= x.rank
    statement = call.statement(replaced(x.dims, d, ()))
    indices = replaced(statement.indices, d, statement.over((Factor(x.shape[d]),)))
    found = statement.assign(x.at(indices), torch.int32, operator)
    return reshape(found.to(torch.int64), call.shape)


def _register_extreme(name: str, operator: str) -> None:
    def place(call: Call, x: Value, d: int | None = None, keepdim: bool = False) -> Value:
        return _place(call, x, d, f"arg{name}=!")

    def both(call: Call, x: Value, d: int, keepdim: bool = False) -> tuple[Value, Value]:
        return _simple(operator)(call, x, d), place(call, x, d)

    rule(f"arg{name}")(place)
    rule(f"{name}.dim")(both)


_register_extreme("max", ">=!")
_register_extreme("min", "<=!")


@rule("cumsum")
def _running_sum(call: Call, x: Value, d: int, **_: Any) -> Value:
    wide = x.to(call.dtype).to(working_type(call.dtype))
    if x.rank == 0 or x.shape[d] == 1:
        return _finish(call, wide)
    d %= x.rank
    stride = 1 if is_uniform(x.dims[d]) else max(factor.stride for factor in x.dims[d])
    statement = call.statement(replaced(x.dims, d, (Factor(x.shape[d], stride),)))
    text = f"cumsum({wide.at(statement.indices)}, {statement.indices[d][0].text})"
    return _finish(call, statement.assign(text, wide.dtype))
