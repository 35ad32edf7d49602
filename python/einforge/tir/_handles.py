"""A schedule's handles, what `Schedule.get` tells of them, and the JSON in which they cross."""

import enum
import json
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from einforge._errors import ScheduleError
from einforge.tir._prelude import Phrase, number_of


@dataclass(frozen=True)
class BlockRV:
    """A block of the schedule that gave it, and of later copies of that schedule."""

    _id: int


@dataclass(frozen=True)
class LoopRV:
    """A loop of the schedule that gave it, until a step replaces the loop."""

    _id: int


@dataclass(frozen=True)
class ExprRV:
    """A sampled integer, for use as a factor or in an annotation."""

    _id: int


_HANDLES: dict[str, type] = {"block": BlockRV, "loop": LoopRV, "sample": ExprRV}


class ForKind(enum.IntEnum):
    """How a loop runs, numbered as in TVM."""

    SERIAL = 0
    PARALLEL = 1
    VECTORIZED = 2
    UNROLLED = 3
    THREAD_BINDING = 4


class Constant(int):
    """An integer that also has TVM's `.value`."""

    @property
    def value(self) -> int:
        return int(self)


class ThreadTag(str):
    """A string that also has TVM's `.thread_tag`."""

    @property
    def thread_tag(self) -> str:
        return str(self)


Extent = Constant | str  # The text of an expression that is not a constant.


class Var(NamedTuple):
    name: str


class Range(NamedTuple):
    min: Extent
    extent: Extent


class IterVar(NamedTuple):
    var: Var
    dom: Range
    iter_type: int  # As in TVM: 0 is spatial, 2 reduce, 3 scan and 4 opaque.


@dataclass(frozen=True)
class Buffer:
    name: str
    _scope: str
    shape: list[Extent]

    def scope(self) -> str:
        return self._scope


class BufferAccess(NamedTuple):
    buffer: Buffer


class For(NamedTuple):
    loop_var: Var
    min: Extent
    extent: Extent
    kind: ForKind
    thread_binding: ThreadTag | None
    annotations: dict[str, Any]


class Block(NamedTuple):
    name_hint: str
    iter_vars: list[IterVar]
    reads: list[BufferAccess]
    writes: list[BufferAccess]
    annotations: dict[str, Any]


# In the order of ir::LoopKind and ir::IteratorKind.
_LOOP_KINDS = [ForKind(number) for number in (0, 1, 3, 2, 4)]
_ITERATOR_KINDS = [0, 2, 3, 4]


def _extent(value: int | str) -> Extent:
    return Constant(value) if isinstance(value, int) else value


def to_loop(fields: list[Any]) -> For:
    name, begin, extent, kind, thread, annotations = fields
    bounds = _extent(begin), _extent(extent)
    tag = ThreadTag(thread) if thread else None
    return For(Var(name), *bounds, _LOOP_KINDS[kind], tag, dict(annotations))


def to_block(fields: list[Any]) -> Block:
    def regions(rows: list[Any]) -> list[BufferAccess]:
        return [BufferAccess(Buffer(n, scope, [*map(_extent, shape)])) for n, scope, shape in rows]

    name, iterators, reads, writes, annotations = fields
    iter_vars = [
        IterVar(Var(var), Range(_extent(begin), _extent(extent)), _ITERATOR_KINDS[kind])
        for var, begin, extent, kind in iterators
    ]
    return Block(name, iter_vars, regions(reads), regions(writes), dict(annotations))


def _plain(step: str, value: object, depth: int = 0) -> object:
    value = number_of(value)
    if isinstance(value, Phrase):
        raise ScheduleError(f"{step}: cannot take an expression of TVMScript that is no number")
    if value is None or isinstance(value, bool):
        return value
    for kind, handle in _HANDLES.items():
        if isinstance(value, handle):
            return {kind: vars(value)["_id"]}
    if isinstance(value, str) and value.encode(errors="replace").decode() == value:
        return value
    if isinstance(value, numbers.Integral):
        if -(2**63) <= int(value) < 2**63:
            return int(value)
        raise ScheduleError(f"{step}: an integer of {int(value).bit_length()} bits is too large")
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, Buffer):
        return value.name
    if hasattr(value, "tolist") and depth < 16:
        return _plain(step, value.tolist(), depth + 1)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and depth < 16:
        return [_plain(step, item, depth + 1) for item in value]
    raise ScheduleError(f"{step}: cannot take the {type(value).__name__} {value!r:.80}")


def encode(step: str, value: object) -> str:
    """As src/schedule/value.h reads it."""
    return json.dumps(_plain(step, value))


def _revive(entry: dict[str, Any]) -> Any:
    ((kind, content),) = entry.items()
    return _HANDLES.get(kind, float)(content)


decode = json.JSONDecoder(object_hook=_revive).decode
