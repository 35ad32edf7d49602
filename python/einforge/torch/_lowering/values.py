"""Tensors that are known by the text of an element, and PyTorch's rules on their dtypes."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from einforge.torch._lowering.indexing import Dim, Index, size_of, whole
from einforge.torch._lowering.sizes import Size, Unsupported

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
DTYPES = (*FLOATS, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.bool)
MINUS_INFINITY = "float(`-inf`)"


@dataclass(frozen=True)
class Value:
    dims: Sequence[Dim]
    dtype: Any
    at: Callable[[Sequence[Index]], str]  # Gives text that needs no brackets around it.
    is_checked: bool = False  # Whether each index is by itself a subscript of a stored tensor.

    @property
    def shape(self) -> list[Size]:
        return [size_of(dim) for dim in self.dims]

    @property
    def rank(self) -> int:
        return len(self.dims)

    def read(self, indices: Sequence[Index], dtype: Any = None) -> str:
        """Broadcasts as PyTorch does, and converts to `dtype`."""
        own = indices[len(indices) - self.rank :]
        text = self.at([() if size == 1 else i for i, size in zip(own, self.shape, strict=True)])
        return convert(text, self.dtype, dtype or self.dtype)

    def to(self, dtype: Any) -> "Value":
        if dtype == self.dtype:
            return self
        return Value(self.dims, dtype, lambda i: convert(self.at(i), self.dtype, dtype))


@dataclass(frozen=True)
class Real:
    """A float64 that each call gives."""

    text: str


def name_of(dtype: Any) -> str:
    return "int8" if dtype == torch.bool else str(dtype).removeprefix("torch.")


def working_type(dtype: Any) -> Any:
    """What arithmetic on `dtype` is done in."""
    if dtype.itemsize >= 4:
        return dtype
    return torch.float32 if dtype.is_floating_point else torch.int32


def convert(text: str, source: Any, target: Any) -> str:
    if source == target:
        return text
    if target == torch.bool:
        return f"({text} != 0)"
    if source.is_floating_point and not target.is_floating_point and target.itemsize < 4:
        text += ".cast(`int64`)"  # PyTorch wraps where einforge would saturate.
    return f"{text}.cast(`{name_of(target)}`)"


def literal(number: Any, dtype: Any) -> str:
    if isinstance(number, Real):
        return convert(number.text, torch.float64, dtype)
    if isinstance(number, sympy.Expr):
        wide = re.sub(r"n\d+", r"\g<0>.cast(`int64`)", str(number))
        return convert(f"({wide})", torch.int64, dtype)
    if not isinstance(number, int | float):
        raise Unsupported(f"an argument is a {type(number).__name__}")
    if dtype == torch.bool:
        number = bool(number)
    if dtype.is_floating_point:
        text = repr(float(number)) if math.isfinite(number) else f"float(`{number}`)"
    elif math.isfinite(number):
        text = str(int(number))
    else:
        raise Unsupported(f"{number} is no {name_of(dtype)}")
    return f"const({text}, `{name_of(dtype)}`)"


def lowest(dtype: Any) -> str:
    return literal(-math.inf if dtype.is_floating_point else torch.iinfo(dtype).min, dtype)


def filled(shape: Sequence[Size], number: Any, dtype: Any) -> Value:
    text = literal(number, dtype)
    return Value([whole(size, 0) for size in shape], dtype, lambda _: text)


def choose(conditions: Sequence[str], text: str, otherwise: str) -> str:
    """`text` where all the conditions hold. It is not evaluated elsewhere."""
    return f"({text} if {' and '.join(conditions)} else {otherwise})" if conditions else text
