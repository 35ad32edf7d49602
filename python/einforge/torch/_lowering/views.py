"""Operators that only move or repeat positions. They add no statement."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import sympy

from einforge.torch._lowering.indexing import (
    Index,
    flat,
    position,
    regroup_digits,
    regroup_factors,
    resized,
    whole,
)
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Size, Unsupported, plain, spell
from einforge.torch._lowering.values import Value

_ENDLESS = 2**62


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    old = x.shape
    if old == list(shape):
        return x
    return Value(
        regroup_factors(x.dims, shape),
        x.dtype,
        lambda indices: x.at(regroup_digits(sum(indices, ()), old)),
    )


def permute(x: Value, order: Sequence[int]) -> Value:
    order = [d % x.rank for d in order]
    return Value(
        [x.dims[d] for d in order],
        x.dtype,
        lambda indices: x.at([indices[order.index(d)] for d in range(x.rank)]),
        x.is_checked,
    )


def expand(x: Value, shape: Sequence[Size]) -> Value:
    dims = [*[()] * (len(shape) - x.rank), *x.dims]
    return Value(
        [dim or whole(size, 0) for dim, size in zip(dims, shape, strict=True)], x.dtype, x.read
    )


def replaced(items: Sequence[Any], d: int, item: Any) -> list[Any]:
    return [*items[:d], item, *items[d + 1 :]]


def narrow(x: Value, d: int, start: Size, size: Size, step: Size = 1) -> Value:
    extent = x.shape[d]
    if start == 0 and step == 1 and size == extent:
        return x

    def at(indices: Sequence[Index]) -> str:
        text = flat(indices[d]) + (f" * {spell(step)}" if step != 1 else "")
        text += f" + {spell(start)}" if start != 0 else ""
        return x.at(replaced(indices, d, position(text, extent)))

    return Value(replaced(x.dims, d, resized(x.dims[d], size)), x.dtype, at)


def from_end(call: Call, place: Size, size: Size) -> Size:
    """A position that counts from the end if it is negative, which PyTorch's guards have fixed."""
    return plain(place + size) if call.program.sizes.sample(place) < 0 else place


def slice_end(call: Call, place: Size | None, size: Size, default: Size) -> Size:
    if place is None:
        return default
    if isinstance(place, int) and abs(place) >= _ENDLESS:
        return size if place > 0 else 0
    if place == 0:
        return 0
    return call.program.sizes.derive(
        lambda at, most: sympy.Min(sympy.Max(at, 0), most), from_end(call, place, size), size
    )


@rule("view _unsafe_view reshape unsqueeze squeeze squeeze.dim squeeze.dims")
def _reshape(call: Call, x: Value, *_: Any) -> Value:
    return reshape(x, call.shape)


@rule("alias detach clone lift_fresh_copy prims.view_of")
def _same(call: Call, x: Value, **_: Any) -> Value:
    return x


@rule("permute")
def _permute(call: Call, x: Value, order: Sequence[int]) -> Value:
    return permute(x, order)


@rule("t transpose.int")
def _transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return permute(x, order)


@rule("expand")
def _expand(call: Call, x: Value, *_: Any, implicit: bool = False) -> Value:
    return expand(x, call.shape)


@rule("slice.Tensor")
def _slice(
    call: Call, x: Value, d: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    d %= x.rank
    size, extent = call.shape[d], x.shape[d]
    # The result is not empty, so a start from 0 up lies inside.
    is_inside = start is not None and call.program.sizes.sample(start) >= 0
    return narrow(x, d, start if is_inside else slice_end(call, start, extent, 0), size, step)


@rule("select.int")
def _select(call: Call, x: Value, d: int, place: Size) -> Value:
    d %= x.rank
    row = narrow(x, d, from_end(call, place, x.shape[d]), 1)
    return Value([*x.dims[:d], *x.dims[d + 1 :]], x.dtype, lambda i: row.at([*i[:d], (), *i[d:]]))


@rule("split.Tensor split_with_sizes")
def _split(call: Call, x: Value, _: Any, d: int = 0) -> list[Value]:
    d %= x.rank
    sizes = [call.shape_of(part)[d] for part in call.results]
    starts = accumulate(sizes, initial=0)
    return [narrow(x, d, plain(start), size) for start, size in zip(starts, sizes, strict=False)]


@rule("diagonal")
def _diagonal(call: Call, x: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    first, second, size = first % x.rank, second % x.rank, call.shape[-1]
    square = narrow(narrow(x, first, max(-offset, 0), size), second, max(offset, 0), size)
    rest = permute(square, [*(d for d in range(x.rank) if d not in (first, second)), first, second])
    along = resized((*rest.dims[-2], *rest.dims[-1]), size)
    return Value([*rest.dims[:-2], along], x.dtype, lambda i: rest.at([*i, i[-1]]))


@rule("unfold")
def _unfold(call: Call, x: Value, d: int, size: int, step: int) -> Value:
    if x.rank == 0:
        raise Unsupported("its input has rank 0")
    d %= x.rank

    def at(indices: Sequence[Index]) -> str:
        place = position(f"{flat(indices[d])} * {step} + {flat(indices[-1])}", x.shape[d])
        return x.at(replaced(indices[:-1], d, place))

    windows = replaced(x.dims, d, resized(x.dims[d], call.shape[d]))
    return Value([*windows, resized(x.dims[d], size)], x.dtype, at)


@rule("flip prims.rev")
def _flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    for d in dims if x.rank else ():
        size = x.shape[d]
        x = narrow(x, d % x.rank, plain(size - 1), size, -1)
    return x


@rule("repeat")
def _repeat(call: Call, x: Value, counts: Sequence[Size]) -> Value:
    shape = [*[1] * (len(counts) - x.rank), *x.shape]
    spaced = reshape(x, [size for own in shape for size in (1, own)])
    tiled = expand(spaced, [size for pair in zip(counts, shape, strict=True) for size in pair])
    return reshape(tiled, call.shape)
