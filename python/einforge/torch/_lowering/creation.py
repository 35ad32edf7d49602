"""Tensors whose elements follow from their positions. They add no statement."""

from collections.abc import Sequence
from typing import Any

import torch

from einforge.torch._lowering.indexing import Index, flat, whole
from einforge.torch._lowering.rules import Call, rule
from einforge.torch._lowering.values import Real, Value, convert, filled, literal


@rule("full full_like")
def _full(call: Call, _: Any, number: Any, **__: Any) -> Value:
    return filled(call.shape, number, call.dtype)


@rule("new_full")
def _new_full(call: Call, _: Value, shape: Any, number: Any, **__: Any) -> Value:
    return filled(call.shape, number, call.dtype)


@rule("zeros zeros_like new_zeros")
def _zeros(call: Call, *_: Any, **__: Any) -> Value:
    return filled(call.shape, 0, call.dtype)


@rule("ones ones_like new_ones")
def _ones(call: Call, *_: Any, **__: Any) -> Value:
    return filled(call.shape, 1, call.dtype)


@rule("scalar_tensor")
def _scalar(call: Call, number: Any, **_: Any) -> Value:
    return filled([], number, call.dtype)


@rule("arange.start_step")
def _steps(call: Call, start: Any, end: Any, step: Any = 1, **_: Any) -> Value:
    is_whole = not any(isinstance(number, float | Real) for number in (start, step))
    wide = torch.float64 if call.dtype.is_floating_point and not is_whole else torch.int64
    first, stride, dtype = literal(start, wide), literal(step, wide), call.dtype

    def at(indices: Sequence[Index]) -> str:
        place = convert(f"const({flat(indices[0])}, `int64`)", torch.int64, wide)
        return convert(f"({first} + {place} * {stride})", wide, dtype)

    return Value([whole(call.shape[0])], dtype, at)


@rule("arange arange.start")
def _range(call: Call, *ends: Any, **_: Any) -> Value:
    return _steps(call, ends[0] if ends[1:] else 0, None)


@rule("prims.iota")
def _iota(call: Call, length: Any, *, start: Any, step: Any, **_: Any) -> Value:
    return _steps(call, start, None, step)
