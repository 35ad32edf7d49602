"""Reads and writes at positions that tensors give. A position out of range fails the run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from einforge.torch._lowering.indexing import Digit, Index, dense, flat, position, whole
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.sizes import Size, Unsupported, product, spell
from einforge.torch._lowering.values import Value, choose, filled, literal, working_type
from einforge.torch._lowering.views import expand, replaced, reshape

Places = Sequence[Value | None]


class _Selection(NamedTuple):
    """A part of a tensor."""

    shape: Sequence[Size]
    source: Callable[[Sequence[Index]], list[Index]]  # Of each of its elements.


def _loaded(text: str, size: Size, wraps: bool) -> Index:
    return (
        Digit(choose([f"{text} < 0"], f"{text} + {spell(size)}", text) if wraps else text, size),
    )


def _advanced(shape: Sequence[Size], places: Places, wraps: bool) -> _Selection:
    """As NumPy's indexing by arrays."""
    given = {d: place for d, place in enumerate(places) if place is not None}
    if any(place.dtype not in (torch.int32, torch.int64) for place in given.values()):
        raise Unsupported("it indexes by a mask")
    rank = max(place.rank for place in given.values())
    common = [
        next((p.shape[d] for p in given.values() if p.rank >= -d and p.shape[d] != 1), 1)
        for d in range(-rank, 0)
    ]
    first = min(given) if max(given) - min(given) < len(given) else 0
    rest = [size for d, size in enumerate(shape) if d not in given]

    def source(indices: Sequence[Index]) -> list[Index]:
        at, others = (
            indices[first : first + rank],
            iter([*indices[:first], *indices[first + rank :]]),
        )
        return [
            _loaded(given[d].read(at), size, wraps) if d in given else next(others)
            for d, size in enumerate(shape)
        ]

    return _Selection([*rest[:first], *common, *rest[first:]], source)


def _ranked(x: Value) -> Value:
    return x if x.rank else reshape(x, [1])


def _rows(x: Value, d: int, places: Value, wraps: bool = False) -> _Selection:
    return _advanced(x.shape, [*[None] * (d % x.rank), _ranked(places)], wraps)


def _elements(x: Value, d: int, places: Value) -> _Selection:
    """As torch.gather."""
    d %= x.rank

    def source(indices: Sequence[Index]) -> list[Index]:
        own = [position(flat(index), size) for index, size in zip(indices, x.shape, strict=True)]
        return replaced(own, d, _loaded(places.at(indices), x.shape[d], wraps=False))

    return _Selection(places.shape, source)


def _read(call: Call, x: Value, selection: _Selection) -> Value:
    call.program.has_gathers = True
    x = x if x.is_checked else call.program.store_whole(x)
    statement = call.statement(dense([whole(size) for size in selection.shape]))
    return reshape(statement.assign(x.at(selection.source(statement.indices)), x.dtype), call.shape)


def _write(call: Call, x: Value, selection: _Selection, values: Value, adds: bool) -> Value:
    call.program.has_gathers = True
    is_narrow = adds and not x.dtype.is_floating_point and x.dtype != torch.bool
    target = call.program.store_whole(x.to(working_type(x.dtype)) if is_narrow else x)
    statement = call.statement(dense([whole(size) for size in selection.shape]))
    operator = "=." if not adds else ">=." if x.dtype == torch.bool else "+=."
    element = target.at(selection.source(statement.indices))
    statement.scatter(element, operator, values.read(statement.indices, target.dtype))
    return reshape(target.to(x.dtype), call.shape)


@rule("embedding")
def _embedding(call: Call, table: Value, places: Value, *_: Any) -> Value:
    return _read(call, table, _advanced(table.shape, [places], wraps=False))


@rule("embedding_dense_backward")
def _embedding_gradient(
    call: Call, y: Value, places: Value, rows: Size, padding: Size, by_frequency: bool
) -> Value:
    if by_frequency:
        raise Unsupported("it scales by frequency")
    skipped = literal(padding, places.dtype)
    kept = Value(
        y.dims, y.dtype, lambda i: choose([f"{places.at(i[:-1])} != {skipped}"], y.at(i), "0")
    )
    table = filled(call.shape, 0, y.dtype)
    return _write(call, table, _advanced(call.shape, [places], False), kept, adds=True)


@rule("index.Tensor _unsafe_index.Tensor")
def _index(call: Call, x: Value, places: Places) -> Value:
    return _read(call, x, _advanced(x.shape, places, wraps=True))


@rule("index_select")
def _index_select(call: Call, x: Value, d: int, places: Value) -> Value:
    x = _ranked(x)
    return _read(call, x, _rows(x, d, places))


@rule("gather")
def _gather(call: Call, x: Value, d: int, places: Value, sparse_grad: bool = False) -> Value:
    x = _ranked(x)
    return _read(call, x, _elements(x, d, _ranked(places)))


@rule("index_put _unsafe_index_put")
def _index_put(call: Call, x: Value, places: Places, values: Value, adds: bool = False) -> Value:
    if (
        len(places) == 1
        and places[0]
        and places[0].dtype == torch.bool
        and product(values.shape) == 1
    ):
        mask = reshape(places[0], [*places[0].shape, *[1] * (x.rank - places[0].rank)])
        if not adds:
            statement = call.statement(dense(x.dims))
            number, at = reshape(values, []).read([], x.dtype), statement.indices
            return statement.assign(choose([mask.read(at)], number, x.at(at)), x.dtype)
    selection = _advanced(x.shape, places, wraps=True)
    if (extra := values.rank - len(selection.shape)) > 0:
        values = reshape(values, values.shape[extra:])
    return _write(call, x, selection, values, adds)


@rule("index_copy")
def _index_copy(call: Call, x: Value, d: int, places: Value, values: Value) -> Value:
    x = _ranked(x)
    return _write(call, x, _rows(x, d, places), _ranked(values), adds=False)


@rule("index_add")
def _index_add(call: Call, x: Value, d: int, places: Value, values: Value, alpha: Any = 1) -> Value:
    x, rows, scale = _ranked(x), _ranked(values), literal(alpha, x.dtype)
    scaled = (
        rows if alpha == 1 else Value(rows.dims, x.dtype, lambda i: f"({rows.at(i)} * {scale})")
    )
    return _write(call, x, _rows(x, d, places), scaled, adds=True)


def _scatter(call: Call, x: Value, d: int, places: Value, values: Any, adds: bool) -> Value:
    x, places = _ranked(x), _ranked(places)
    if not isinstance(values, Value):
        return _write(call, x, _elements(x, d, places), filled([], values, x.dtype), adds)
    larger = expand(values, places.shape) if values.rank == 0 else values

    def at(indices: Sequence[Index]) -> str:
        return larger.at([position(flat(i), n) for i, n in zip(indices, larger.shape, strict=True)])

    return _write(call, x, _elements(x, d, places), Value(places.dims, values.dtype, at), adds)


@rule("scatter.src scatter.value")
def _scatter_over(call: Call, x: Value, d: int, places: Value, values: Any) -> Value:
    return _scatter(call, x, d, places, values, adds=False)


@rule("scatter_add")
def _scatter_add(call: Call, x: Value, d: int, places: Value, values: Value) -> Value:
    return _scatter(call, x, d, places, values, adds=True)
