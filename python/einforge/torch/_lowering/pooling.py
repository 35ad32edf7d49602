"""Maximum and average pooling, and their gradients."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from einforge.torch._lowering.assembly import order_of
from einforge.torch._lowering.indexing import Dim, Index, dense, flat, whole
from einforge.torch._lowering.pointwise import compute
from einforge.torch._lowering.program import Statement
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Unsupported, spell
from einforge.torch._lowering.values import (
    Value,
    choose,
    convert,
    literal,
    lowest,
    working_type,
)
from einforge.torch._lowering.views import narrow
from einforge.torch._lowering.windows import Window, slide, windows_of

Numbers = Sequence[int]


def _windows(rank: int, x: Value, counts: Sequence[Any], *settings: Numbers) -> list[Window]:
    taps, stride, padding, dilation = settings
    return windows_of(x.shape[-rank:], counts[-rank:], taps, stride or taps, padding, dilation)


def _statement(call: Call, x: Value, places: Sequence[Dim]) -> Statement:
    return call.statement(dense([*x.dims[: -len(places)], *places], order_of(x)))


def _over_taps(
    call: Call, x: Value, windows: Sequence[Window]
) -> tuple[Statement, list[Index], list[str]]:
    """A statement for each window, where its taps lie in `x`, and when they do."""
    statement = _statement(call, x, [whole(window.count) for window in windows])
    taps = [statement.over(whole(window.taps)) for window in windows]
    places, inside = slide(windows, statement.indices[-len(windows) :], taps)
    return statement, [*statement.indices[: -len(windows)], *places], inside


def _over_windows(
    call: Call, y: Value, windows: Sequence[Window], term: Callable[[list[Index], str], str]
) -> Value:
    """Sums term(window, flat place) over the windows that hold each place."""
    rank, wide = len(windows), working_type(y.dtype)
    statement = _statement(call, y, [w.places_by_phase(call.program.sizes) for w in windows])
    places = statement.indices[-rank:]
    covers = [window.cover(statement, at) for window, at in zip(windows, places, strict=True)]
    offset = "0"
    for window, place in zip(windows, places, strict=True):
        offset = f"({offset} * {spell(window.length)} + {flat(place)})"
    text = term([*statement.indices[:-rank], *(cover.window for cover in covers)], offset)
    exists = [each for cover in covers for each in cover.exists]
    result = statement.assign(choose(exists, text, "0"), wide, "+=!")
    for d, window in enumerate(windows, y.rank - rank):
        result = narrow(result, d, 0, window.length)
    return result.to(y.dtype)


def _maximum(
    rank: int,
    call: Call,
    x: Value,
    taps: Numbers,
    stride: Numbers = (),
    padding: Numbers = (0,),
    dilation: Numbers = (1,),
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    windows = _windows(rank, x, call.shape, taps, stride, padding, dilation)
    statement, places, inside = _over_taps(call, x, windows)
    top = statement.assign(choose(inside, x.at(places), lowest(x.dtype)), x.dtype, ">=!")

    statement, places, inside = _over_taps(call, x, windows)
    offset = f"const({flat(sum(places[-rank:], ()))}, `int64`)"
    element, none = x.at(places), literal(2**62, torch.int64)
    # PyTorch takes the first maximum, but the last NaN. Its offset goes below all others.
    first = f"({offset} if {element} == {top.at(statement.indices)} else {none})"
    text = choose(inside, f"(-1 - {offset} if {element} != {element} else {first})", none)
    found = statement.assign(text, torch.int64, "<=!")
    return top, compute(call.program, "max({0}, -1 - {0})", [found], call.shape, torch.int64)


def _maximum_gradient(rank: int, call: Call, y: Value, x: Value, *settings: Any) -> Value:
    *geometry, _, offsets = settings
    wide = working_type(y.dtype)
    return _over_windows(
        call,
        y,
        _windows(rank, x, y.shape, *geometry),
        lambda at, offset: choose([f"{offsets.at(at)} == {offset}"], y.read(at, wide), "0"),
    )


def _divisor(
    windows: Sequence[Window], at: Sequence[Index], counts_padding: bool, fixed: int | None
) -> str:
    if fixed is not None:
        return literal(fixed, torch.int32)
    counts = []
    for window, index in zip(windows, at[-len(windows) :], strict=True):
        start = f"({flat(index)} * {window.stride} - {window.padding})"
        margin = window.padding if counts_padding else 0
        end = f"min({start} + {window.taps}, {spell(window.length)} + {margin})"
        counts.append(f"({end} - max({start}, {-margin}))")
    return f"const({' * '.join(counts)})"


def _average(
    rank: int,
    call: Call,
    x: Value,
    taps: Numbers,
    stride: Numbers = (),
    padding: Numbers = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    fixed: int | None = None,
) -> Value:
    if not x.dtype.is_floating_point:
        raise Unsupported("it averages integers")
    windows, wide = (
        _windows(rank, x, call.shape, taps, stride, padding, (1,)),
        working_type(x.dtype),
    )
    statement, places, inside = _over_taps(call, x, windows)
    total = statement.assign(choose(inside, x.read(places, wide), "0"), wide, "+=!")
    statement = call.statement(total.dims)
    divisor = _divisor(windows, statement.indices, counts_padding, fixed)
    text = f"({total.at(statement.indices)} / {divisor})"
    return statement.assign(convert(text, wide, x.dtype), x.dtype)


def _average_gradient(rank: int, call: Call, y: Value, x: Value, *settings: Any) -> Value:
    *geometry, _, counts_padding, fixed = settings
    windows, wide = _windows(rank, x, y.shape, *geometry, (1,)), working_type(y.dtype)
    return _over_windows(
        call,
        y,
        windows,
        lambda at, _: f"({y.read(at, wide)} / {_divisor(windows, at, counts_padding, fixed)})",
    )


for _rank in 2, 3:
    rule(f"max_pool{_rank}d_with_indices")(partial(_maximum, _rank))
    rule(f"max_pool{_rank}d_with_indices_backward")(partial(_maximum_gradient, _rank))
    rule(f"avg_pool{_rank}d")(partial(_average, _rank))
    rule(f"avg_pool{_rank}d_backward")(partial(_average_gradient, _rank))
