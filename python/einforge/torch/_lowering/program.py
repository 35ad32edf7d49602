"""An einsum program while it is written."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from einforge.torch._lowering.indexing import (
    Digit,
    Dim,
    Factor,
    Index,
    dense,
    flat,
    is_uniform,
    regroup_digits,
    size_of,
    whole,
)
from einforge.torch._lowering.sizes import Size, Sizes, product, spell
from einforge.torch._lowering.values import Value, name_of

_TENSOR = re.compile(r"(\w+)\[")


class Line(NamedTuple):
    tensor: str
    text: str
    points: int  # At the sample sizes.


class Statement:
    """Its result has `dims`, and lies in memory in the order of their strides."""

    def __init__(self, program: "Program", dims: Sequence[Dim]) -> None:
        self._program = program
        self._dims = list(dims)
        self._ranges: list[str] = []
        self._extents: list[Size] = []
        places = [(d, k) for d, dim in enumerate(dims) for k in range(len(dim))]
        self._places = sorted(
            (place for place in places if not is_uniform(dims[place[0]])),
            key=lambda place: -dims[place[0]][place[1]].stride,
        )
        axes = {(d, k): self._axis("A", dims[d][k].extent) for d, k in self._places}
        self._axes = [axis.text for axis in axes.values()]
        self.indices: list[Index] = [
            tuple(axes.get((d, k), Digit("0", factor.extent)) for k, factor in enumerate(dim))
            for d, dim in enumerate(dims)
        ]

    def over(self, dim: Dim) -> Index:
        """Adds axes to reduce."""
        return tuple(self._axis("R", factor.extent) for factor in dim)

    def between(self, begin: str, end: str, extent: Size) -> Index:
        """Adds one to reduce over a part of `extent`."""
        return (self._axis("R", extent, f"range({begin}, {end})"),)

    def assign(self, text: str, dtype: Any, operator: str = "=", *, is_new: bool = False) -> Value:
        """`text` must have that dtype. Unless it `is_new`, an equal statement's tensor serves."""
        definition = f"[{', '.join(self._axes)}] {operator} {text}"
        key, known = (definition, *self._ranges), self._program.names
        if is_new or (name := known.get(key)) is None:
            name = self._program.new_name()
            self._add(name, name + definition)
            if not is_new:
                known[key] = name
        dims, places = self._dims, self._places

        def at(indices: Sequence[Index]) -> str:
            parts = [
                regroup_digits(index, [factor.extent for factor in dim]) if dim[1:] else [index]
                for index, dim in zip(indices, dims, strict=True)
            ]
            return f"{name}[{', '.join(_subscript(parts[d][k]) for d, k in places)}]"

        return Value([_varying(dim) for dim in dims], dtype, at)

    def scatter(self, element: str, operator: str, text: str) -> None:
        """Updates `element` of a stored tensor, at each point of the statement."""
        self._add(element.partition("[")[0], f"{element} {operator} {text}")

    def _axis(self, letter: str, extent: Size, values: str | None = None) -> Digit:
        name = f"{letter}{len(self._ranges)}"
        self._ranges.append(f"{name} in {values or spell(extent)}")
        self._extents.append(extent)
        return Digit(name, extent)

    def _add(self, tensor: str, text: str) -> None:
        where = f" where {', '.join(self._ranges)}" if self._ranges else ""
        points = self._program.sizes.sample(product(self._extents))
        self._program.lines.append(Line(tensor, text + where, points))


def _subscript(index: Index) -> str:
    """A size that stood alone there would be taken for an axis."""
    text = flat(index)
    return f"max({text}, 0)" if re.fullmatch(r"[^A-Za-z]*n\d+[^A-Za-z]*", text) else text


def _varying(dim: Dim) -> Dim:
    """A dimension that is stored may vary along each of its factors."""
    if is_uniform(dim):
        return dim
    return tuple(Factor(extent, stride or 1) for extent, stride in dim if extent != 1)


class Program:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.lines: list[Line] = []
        self.declarations: dict[str, str] = {}
        self.names: dict[tuple[str, ...], str] = {}  # By the text of their statements.
        self.subject = "t"  # What the next tensors are named after.
        self.has_gathers = False  # Or scatters: whether data can make a run fail.
        self._count = 0

    def new_name(self) -> str:
        self._count += 1
        return f"{self.subject}_{self._count}"

    def declare(
        self, dtype: Any, shape: Sequence[Size], order: Sequence[int], uniform: Sequence[int] = ()
    ) -> tuple[str, Value]:
        """A tensor that comes with its dimensions in `order`, and the `uniform` ones cut to 1."""
        name = self.new_name()
        extents = [1 if d in uniform else shape[d] for d in order]
        stored = "bool" if dtype == torch.bool else name_of(dtype)
        self.declarations[name] = f"{stored}[{', '.join(map(self.sizes.declare, extents))}]"
        dims = dense([whole(size) for size in shape], order)
        for d in uniform:
            dims[d] = whole(shape[d], 0)

        def at(indices: Sequence[Index]) -> str:
            subscripts = ("0" if d in uniform else _subscript(indices[d]) for d in order)
            return f"{name}[{', '.join(subscripts)}]"

        return name, Value(dims, dtype, at, is_checked=not uniform)

    def statement(self, dims: Sequence[Dim]) -> Statement:
        return Statement(self, dims)

    def convert(self, value: Value, dtype: Any) -> Value:
        """Unlike Value.to(), it is done once, however many read it."""
        if value.dtype == dtype:
            return value
        statement = self.statement(value.dims)
        return statement.assign(value.read(statement.indices, dtype), dtype)

    def store(self, value: Value, dims: Sequence[Dim]) -> Value:
        """A copy that nothing shares, which the last line defines."""
        statement = self.statement(dims)
        return statement.assign(value.at(statement.indices), value.dtype, is_new=True)

    def store_whole(self, value: Value) -> Value:
        """A new tensor with one subscript for each dimension, which a gather or a scatter needs."""
        stored = self.store(value, dense([(Factor(size_of(dim)),) for dim in value.dims]))
        return Value(stored.dims, stored.dtype, stored.at, is_checked=True)

    def needed_for(self, outputs: Iterable[str]) -> tuple[list[Line], set[str]]:
        """The lines, and the names of all the tensors that they mention."""
        names = set(outputs)
        lines = []
        for line in reversed(self.lines):
            if line.tensor in names:
                lines.append(line)
                names.update(_TENSOR.findall(line.text))
        return lines[::-1], names
